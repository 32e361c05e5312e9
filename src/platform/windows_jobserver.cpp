// make's tokens on Windows, where they are the count of a named semaphore.

#include <array>
#include <utility>

#include "token_pool.hpp"
#include "windows_api.hpp"

namespace taskgate::detail::platform {
namespace {

class token_semaphore final : public token_pool {
public:
    explicit token_semaphore(owned_handle semaphore) : semaphore_{std::move(semaphore)} {
        if (const DWORD cause = GetLastError(); !bell_) {
            throw_windows_error(cause, "taskgate: CreateEvent");
        }
    }

    std::optional<char> try_take() noexcept override {
        return token_if(WaitForSingleObject(semaphore_.get(), 0) == WAIT_OBJECT_0);
    }
    void give_back(char /*token*/) noexcept override {
        ReleaseSemaphore(semaphore_.get(), 1, nullptr);
    }

    // If both are signalled, only the first is taken.
    std::optional<char> wait(bool for_token) noexcept override {
        const std::array handles{bell_.get(), semaphore_.get()};
        return token_if(WaitForMultipleObjects(for_token ? 2 : 1, handles.data(), FALSE,
                                               INFINITE) == WAIT_OBJECT_0 + 1);
    }
    void interrupt() noexcept override { SetEvent(bell_.get()); }

private:
    /// These tokens are all alike.
    static std::optional<char> token_if(bool is_taken) noexcept {
        return is_taken ? std::optional{'+'} : std::nullopt;
    }

    owned_handle semaphore_;
    owned_handle bell_{CreateEventW(nullptr, FALSE, FALSE, nullptr)};
};

}  // namespace

// The descriptors that a POSIX make names, such as MSYS2's, do not reach a native program.
std::optional<std::uint64_t> identify_pipe(const jobserver_address& /*address*/) noexcept {
    return std::nullopt;
}

std::unique_ptr<token_pool> open_token_pool(const jobserver_address& address) {
    if (address.semaphore.empty()) return nullptr;
    // The name comes from `getenv`, and so is in the system's code page.
    owned_handle semaphore{
        OpenSemaphoreA(SYNCHRONIZE | SEMAPHORE_MODIFY_STATE, FALSE, address.semaphore.c_str())};
    return semaphore ? std::make_unique<token_semaphore>(std::move(semaphore)) : nullptr;
}

}  // namespace taskgate::detail::platform
