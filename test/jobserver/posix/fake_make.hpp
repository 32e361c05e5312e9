#pragma once

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include <shared_limit/processes.hpp>

#include "../offer.hpp"

/// Offers a pipe as make would, at first with no token in it.
class fake_make {
public:
    fake_make() {
        local::checked(::pipe(ends_.data()), "pipe");
        offer(reader(), writer());
    }
    fake_make(const fake_make&) = delete;
    fake_make& operator=(const fake_make&) = delete;
    ~fake_make() {
        for (const int end : ends_) ::close(end);
    }

    static void offer(int from, int to) {
        offer_jobserver(std::to_string(from) + ',' + std::to_string(to));
    }

    void use_named_pipe(const std::string& path) {
        local::checked(::mkfifo(path.c_str(), 0600), "mkfifo");
        for (int& end : ends_) ::close(std::exchange(end, ::open(path.c_str(), O_RDWR)));
        offer_jobserver("fifo:" + path);
    }

    [[nodiscard]] int reader() const { return ends_[0]; }
    [[nodiscard]] int writer() const { return ends_[1]; }

    void add(std::size_t tokens) const { add_bytes(std::string(tokens, '+')); }
    void add_bytes(std::string_view tokens) const {
        local::checked(::write(writer(), tokens.data(), tokens.size()), "write");
    }
    [[nodiscard]] int free_tokens() const {
        int count = 0;
        local::checked(::ioctl(reader(), FIONREAD, &count), "ioctl");
        return count;
    }
    [[nodiscard]] std::string drain_sorted() const {
        std::string tokens(static_cast<std::size_t>(free_tokens()), '?');
        local::checked(::read(reader(), tokens.data(), tokens.size()), "read");
        std::ranges::sort(tokens);
        return tokens;
    }

private:
    std::array<int, 2> ends_{};
};
