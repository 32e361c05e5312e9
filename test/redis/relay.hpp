#pragma once

#include <poll.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <stop_token>
#include <string_view>
#include <thread>
#include <vector>

#include <shared_limit/redis_server.hpp>

/// A network between the library and the test's server that loses what it is told to.
class relay : public local::port {
public:
    enum class loss : std::uint8_t { nothing, notices, next_reply, next_request, everything };

    explicit relay(const local::port& server) : server_{server} {
        local::checked(::listen(descriptor(), 16), "listen");
        thread_ = std::jthread{[this](std::stop_token stop) { run(stop); }};
    }

    void lose(loss what) noexcept { losing_ = what; }
    [[nodiscard]] int lost() const noexcept { return lost_; }

private:
    void run(const std::stop_token& stop) {
        // The listener, and then pairs: a client at each odd index, its server after it.
        std::vector<pollfd> ends{{descriptor(), POLLIN, 0}};
        while (!stop.stop_requested()) {
            ::poll(ends.data(), static_cast<nfds_t>(ends.size()), 5);
            for (std::size_t client = 1; client < ends.size(); client += 2) {
                if (pass(ends[client], ends[client + 1], loss::next_request) &&
                    pass(ends[client + 1], ends[client], loss::next_reply)) {
                    continue;
                }
                ::close(std::exchange(ends[client].fd, -1));
                ::close(std::exchange(ends[client + 1].fd, -1));
            }
            if (ends[0].revents != 0) {
                ends.push_back({accept(), POLLIN, 0});
                ends.push_back({server_.connect(), POLLIN, 0});
            }
        }
        for (std::size_t end = 1; end < ends.size(); ++end) ::close(ends[end].fd);
    }

    /// False when the connection is over.
    bool pass(const pollfd& from, const pollfd& to, loss direction) {
        if (from.revents == 0) return true;
        std::array<char, 16384> buffer{};
        const ssize_t length = ::read(from.fd, buffer.data(), buffer.size());
        if (length <= 0) return false;
        const std::string_view bytes{buffer.data(), static_cast<std::size_t>(length)};

        if (losing_.compare_exchange_strong(direction, loss::nothing)) {
            ++lost_;
            return false;
        }
        const bool notice = bytes.starts_with("*3\r\n$7\r\nmessage");
        if (losing_ == loss::everything || (losing_ == loss::notices && notice)) {
            ++lost_;
            return true;
        }
        return ::send(to.fd, bytes.data(), bytes.size(), MSG_NOSIGNAL) == length;
    }

    const local::port& server_;
    std::atomic<loss> losing_{loss::nothing};
    std::atomic<int> lost_{0};
    std::jthread thread_;
};
