#include "jobserver_pipe.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>

#include "posix.hpp"

namespace taskgate::detail::platform {
namespace {

std::optional<std::uint64_t> inode_of_pipe_end(int descriptor, int wrong_access) noexcept {
    struct stat status{};
    if (::fstat(descriptor, &status) != 0 || !S_ISFIFO(status.st_mode)) return std::nullopt;
    if ((::fcntl(descriptor, F_GETFL) & O_ACCMODE) == wrong_access) return std::nullopt;
    return status.st_ino;
}

owned_descriptor copy_of(int descriptor) {
    return owned_descriptor{checked_call(::fcntl(descriptor, F_DUPFD_CLOEXEC, 3), "fcntl")};
}

// A plain read blocks if another process takes the byte first, and O_NONBLOCK would change the mode
// for make too. So `move_byte` tries to pass one on to a private pipe, and does not wait for it.
#ifdef __GLIBC__

// glibc may cancel a read that has taken its byte, but splice has a flag of its own.
void move_byte(int from, const private_pipe& to) noexcept {
    ::splice(from, nullptr, to.writer.get(), nullptr, 1, SPLICE_F_NONBLOCK);
}

#else

struct byte_route {
    int from;
    int to;
};

/// It can be cancelled only while it has no byte.
void* copy_byte(void* given) {
    const byte_route route = *static_cast<const byte_route*>(given);
    char byte = 0;
    if (::read(route.from, &byte, 1) != 1) return nullptr;
    int state = 0;
    ::pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    [[maybe_unused]] const ssize_t written = ::write(route.to, &byte, 1);  // that pipe is empty
    ::pthread_setcancelstate(state, &state);
    return nullptr;
}

// Where the read could block, a thread of its own does it, and is cancelled if it has lost the
// race. That thread takes no signal, like the one that calls this.
void move_byte(int from, const private_pipe& to) noexcept {
    using std::chrono::milliseconds;
    byte_route route{from, to.writer.get()};
    pthread_t reader{};
    if ((::fcntl(from, F_GETFL) & O_NONBLOCK) != 0) {
        copy_byte(&route);
    } else if (wait_readable({from}, milliseconds{0})[0] &&
               ::pthread_create(&reader, nullptr, copy_byte, &route) == 0) {
        if (!wait_readable({to.reader.get()}, milliseconds{5})[0]) ::pthread_cancel(reader);
        ::pthread_join(reader, nullptr);
    }
}

#endif

}  // namespace

std::optional<std::uint64_t> jobserver_pipe::identify(int reader, int writer) noexcept {
    const auto inode = inode_of_pipe_end(reader, O_WRONLY);
    const auto other = inode_of_pipe_end(writer, O_RDONLY);
    return other && (inode == other || !native::pipe_ends_share_an_inode) ? inode : std::nullopt;
}

jobserver_pipe::jobserver_pipe(int reader, int writer)
    : reader_{copy_of(reader)}, writer_{copy_of(writer)} {}

std::optional<jobserver_pipe> jobserver_pipe::open(const std::string& path) {
    // Looked at first, because merely opening a device can have effects.
    struct stat status{};
    if (::stat(path.c_str(), &status) != 0 || !S_ISFIFO(status.st_mode)) return std::nullopt;
    const owned_descriptor both_ends{::open(path.c_str(), O_RDWR | O_CLOEXEC | O_NONBLOCK)};
    if (!identify(both_ends.get(), both_ends.get())) return std::nullopt;
    return jobserver_pipe{both_ends.get(), both_ends.get()};
}

std::optional<char> jobserver_pipe::try_read() const noexcept {
    move_byte(reader_.get(), relay_);
    char token = 0;
    return ::read(relay_.reader.get(), &token, 1) == 1 ? std::optional{token} : std::nullopt;
}

// The pipe has room for what came out of it, and `reader_` keeps SIGPIPE away.
void jobserver_pipe::write(char token) const noexcept {
    while (::write(writer_.get(), &token, 1) < 0 && errno == EINTR) continue;
}

}  // namespace taskgate::detail::platform
