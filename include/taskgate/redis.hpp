#pragma once

// One limit for gates in any number of processes. Link taskgate::redis; docs/redis.md has the rest.

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include <taskgate/errors.hpp>
#include <taskgate/options.hpp>
#include <taskgate/quantities.hpp>
#include <taskgate/shared_limit.hpp>

namespace taskgate::redis {

/// The server cannot be reached, or cannot serve for now.
class TASKGATE_VISIBLE unreachable : public error {
public:
    using error::error;
};

/// The server answered, and waiting will not help: a wrong password or certificate, a missing
/// permission, another rate, or keys of an unknown version.
class TASKGATE_VISIBLE refused : public error {
public:
    using error::error;
};

/// The limit is in use with another size.
class TASKGATE_VISIBLE size_mismatch : public refused {
public:
    size_mismatch(const std::string& message, std::uint64_t size) : refused{message}, size_{size} {}

    /// The size that the server has.
    [[nodiscard]] std::uint64_t size() const noexcept { return size_; }

private:
    std::uint64_t size_;
};

/// For a `rediss://` URL. The server's certificate and name are always verified. Files are PEM.
struct tls_options {
    /// The authorities to trust, in place of the system's.
    std::string ca_file{};
    /// A client certificate, for a server that asks for one.
    std::string cert_file{};
    /// Its key, unencrypted. By default it is in `cert_file`.
    std::string key_file{};
    /// The name that the server's certificate must have, if not the URL's host.
    std::string server_name{};

    bool operator==(const tls_options&) const = default;
};

/// Needs a concurrency, a rate or both.
struct limit_options {
    /// Tasks and permits at once in all processes together, from 1 to a billion.
    bound concurrency{};
    /// Starts and their cost in any window, in all processes together.
    rate_limit rate{};
    /// How long the server keeps the slots of a process that has gone silent, from 100 ms to a day.
    /// A server grants nothing until it has been up for this long.
    duration lease = std::chrono::seconds{10};
    /// Once an outage has lasted this long, waiting tasks settle with `unreachable`.
    duration give_up_after = std::chrono::seconds{30};
    /// For this long after a grant, a busy gate passes the slot from task to task without asking
    /// the server. At most a quarter of `lease`; 0 sends every task through the server's queue.
    duration turn = std::chrono::milliseconds{5};
    tls_options tls{};
};

/// Joins the limit called `name`, which may be any bytes, for `gate_options::shared`. The URL is
/// `redis://[[user]:password@]host[:port][/database]`, or a form for TLS, Sentinel or a Unix
/// socket. Any number of gates may share the result.
///
/// Waits for one attempt to reach the server. Throws `std::invalid_argument` for a bad URL or
/// option, and `refused`. A server that is down is an outage like any other, and does not throw.
[[nodiscard]] std::shared_ptr<shared_limit> limit(std::string_view url, std::string_view name,
                                                  const limit_options& options);

/// Changes the size of a limit that is in use, for every process. Shrinking lets running tasks
/// finish. Throws `std::invalid_argument`, `unreachable` or `refused`.
void resize(std::string_view url, std::string_view name, bound concurrency,
            const tls_options& tls = {});

/// The calling task's token: larger than that of every task that had its slot before. Throws
/// `std::logic_error` outside a task of a gate with a shared limit.
[[nodiscard]] std::uint64_t fencing_token();

}  // namespace taskgate::redis
