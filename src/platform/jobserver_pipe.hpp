#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "descriptors.hpp"

namespace taskgate::detail::platform {

/// The pipe in which make keeps a byte for each free job slot. No member waits for one.
class jobserver_pipe {
public:
    /// The inode of the pipe with these two ends. Nothing if they can be seen to be anything else.
    [[nodiscard]] static std::optional<std::uint64_t> identify(int reader, int writer) noexcept;

    /// Uses copies of the descriptors, which `identify` must have accepted.
    jobserver_pipe(int reader, int writer);
    /// Nothing unless the path names a pipe that this process may read and write.
    [[nodiscard]] static std::optional<jobserver_pipe> open(const std::string& path);

    /// Readable while `try_read` may succeed.
    [[nodiscard]] int descriptor() const noexcept { return reader_.get(); }
    [[nodiscard]] std::optional<char> try_read() const noexcept;
    void write(char token) const noexcept;

private:
    owned_descriptor reader_;
    owned_descriptor writer_;
    private_pipe relay_;
};

}  // namespace taskgate::detail::platform
