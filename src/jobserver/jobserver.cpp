// Finds make's jobserver, once for the whole process.

#include <taskgate/jobserver.hpp>

#include <cstdlib>
#include <mutex>
#include <utility>

#include "job_slots.hpp"
#include "makeflags.hpp"

namespace taskgate {
namespace detail {
namespace {

/// What MAKEFLAGS names at one moment, and what is behind its descriptors then.
struct jobserver_offer {
    std::optional<jobserver_address> address;
    std::optional<std::uint64_t> pipe;

    jobserver_offer() {
        const char* flags = std::getenv("MAKEFLAGS");
        address = parse_makeflags(flags == nullptr ? "" : flags);
        if (address) pipe = platform::identify_pipe(*address);
    }
};

const jobserver_offer& offer_at_start() {
    static const jobserver_offer first;
    return first;
}

// make names its descriptors even to commands for which it closes them. Once the program has made
// a pipe of its own with the same numbers, only this early look can tell the two apart.
// NOLINTNEXTLINE(bugprone-throwing-static-initialization): it must run before main
[[maybe_unused]] const jobserver_offer& looked_before_main = offer_at_start();

std::unique_ptr<platform::token_pool> open_offered_pool() {
    const jobserver_offer now;
    const jobserver_offer& before = offer_at_start();
    if (!now.address || (now.address == before.address && now.pipe != before.pipe)) return nullptr;
    return platform::open_token_pool(*now.address);
}

/// A process has one implicit slot, so two `job_slots` must never be in use together.
class jobserver_registry {
public:
    std::shared_ptr<job_slots> find_or_open() {
        const std::lock_guard held{mutex_};
        if (auto known = current_.lock(); known && !known->inherited()) return known;
        auto tokens = open_offered_pool();
        if (!tokens) return nullptr;
        auto opened = platform::share_until_fork(new job_slots{std::move(tokens)});
        current_ = opened;
        return opened;
    }

    /// For an `exit` while gates live: a byte that is not returned is lost to the whole build.
    ~jobserver_registry() {
        if (const auto known = current_.lock()) known->surrender();
    }

private:
    std::mutex mutex_;
    std::weak_ptr<job_slots> current_;
};

}  // namespace
}  // namespace detail

std::shared_ptr<shared_limit> jobserver() {
    static detail::jobserver_registry registry;
    return registry.find_or_open();
}

}  // namespace taskgate
