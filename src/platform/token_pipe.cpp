// make's tokens on POSIX systems, where they are bytes in a pipe.

#include <utility>

#include "descriptors.hpp"
#include "jobserver_pipe.hpp"
#include "token_pool.hpp"

namespace taskgate::detail::platform {
namespace {

class token_pipe final : public token_pool {
public:
    explicit token_pipe(jobserver_pipe pipe) : pipe_{std::move(pipe)} {}

    std::optional<char> try_take() noexcept override { return pipe_.try_read(); }
    void give_back(char token) noexcept override { pipe_.write(token); }

    std::optional<char> wait(bool for_token) noexcept override {
        const int pipe = for_token ? pipe_.descriptor() : -1;
        if (wait_readable({bell_.descriptor(), pipe})[0]) bell_.silence();
        return std::nullopt;
    }
    void interrupt() noexcept override { bell_.ring(); }

private:
    jobserver_pipe pipe_;
    bell bell_;
};

}  // namespace

std::optional<std::uint64_t> identify_pipe(const jobserver_address& address) noexcept {
    return jobserver_pipe::identify(address.reader, address.writer);
}

std::unique_ptr<token_pool> open_token_pool(const jobserver_address& address) {
    if (identify_pipe(address)) {
        return std::make_unique<token_pipe>(jobserver_pipe{address.reader, address.writer});
    }
    auto named = jobserver_pipe::open(address.path);
    return named ? std::make_unique<token_pipe>(std::move(*named)) : nullptr;
}

}  // namespace taskgate::detail::platform
