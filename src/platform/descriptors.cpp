#include "descriptors.hpp"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <string>
#include <system_error>

#include "posix.hpp"

namespace taskgate::detail::platform {

owned_descriptor::~owned_descriptor() {
    if (number_ >= 0) ::close(number_);
}

int checked_call(int result, const char* name) {
    if (result >= 0) return result;
    const int cause = errno;
    throw std::system_error{cause, std::generic_category(), std::string{"taskgate: "} + name};
}

private_pipe::private_pipe() {
    std::array<int, 2> ends{};
    checked_call(native::open_private_pipe(ends), "pipe");
    reader = owned_descriptor{ends[0]};
    writer = owned_descriptor{ends[1]};
}

readable_set wait_readable(std::initializer_list<int> descriptors,
                           std::optional<std::chrono::milliseconds> patience) noexcept {
    readable_set readable;
    std::array<pollfd, readable.size()> watched{};
    nfds_t count = 0;
    for (const int descriptor : descriptors) watched.at(count++) = {descriptor, POLLIN, 0};
    ::poll(watched.data(), count, patience ? static_cast<int>(patience->count()) : -1);
    for (std::size_t i = 0; i < count; ++i) readable[i] = watched[i].revents != 0;
    return readable;
}

// It fails only if the pipe is full, and so readable already.
void bell::ring() const noexcept {
    [[maybe_unused]] const ssize_t written = ::write(rings_.writer.get(), "", 1);
}

void bell::silence() const noexcept {
    std::array<char, 256> rings{};
    while (::read(descriptor(), rings.data(), rings.size()) == std::ssize(rings)) continue;
}

}  // namespace taskgate::detail::platform
