#include "connection.hpp"

#include <algorithm>
#include <array>
#include <new>
#include <system_error>
#include <utility>
#include <vector>

#include <taskgate/redis.hpp>

#include "../platform/sockets.hpp"
#include "text.hpp"

namespace taskgate::redis::detail {
namespace platform = taskgate::detail::platform;
namespace {

/// Is this error one that a server gets over, or that reconnecting mends? Inside a script's error
/// the code is not at the start.
bool passes(std::string_view complaint) {
    constexpr std::array passing{"LOADING",
                                 "BUSY",
                                 "OOM",
                                 "MISCONF",
                                 "READONLY",
                                 "TRYAGAIN",
                                 "CLUSTERDOWN",
                                 "MASTERDOWN",
                                 "NOREPLICAS",
                                 "NOSCRIPT",
                                 "max number of clients",
                                 "cluster is down",
                                 "non local key"};
    return complaint.starts_with("MOVED ") || complaint.starts_with("ASK ") ||
           std::ranges::any_of(passing, [&](const char* sign) {
               return complaint.find(sign) != std::string_view::npos;
           });
}

std::string encoded(connection::words command) {
    std::vector<const char*> starts;
    std::vector<std::size_t> lengths;
    for (const std::string_view word : command) {
        starts.push_back(word.data());
        lengths.push_back(word.size());
    }
    char* bytes = nullptr;
    const auto length = redisFormatCommandArgv(&bytes, static_cast<int>(starts.size()),
                                               starts.data(), lengths.data());
    if (length < 0) throw std::bad_alloc{};
    const std::unique_ptr<char, decltype(&redisFreeCommand)> owner{bytes, redisFreeCommand};
    return {bytes, static_cast<std::size_t>(length)};
}

}  // namespace

connection::connection(address server, std::chrono::microseconds timeout)
    : server_{std::move(server)} {
    open_socket(timeout);
    if (server_.tls) start_tls();
    if (server_.login.password) log_in();
    if (server_.database != 0) call({"SELECT", std::to_string(server_.database)});
}

void connection::open_socket(std::chrono::microseconds timeout) {
    const endpoint& place = server_.place;
    const timeval patience{.tv_sec = timeout.count() / 1'000'000,
                           .tv_usec = static_cast<suseconds_t>(timeout.count() % 1'000'000)};
    context_.reset(place.is_unix()
                       ? redisConnectUnixWithTimeout(place.host.c_str(), patience)
                       : redisConnectWithTimeout(place.host.c_str(), place.port, patience));
    if (!context_) throw std::bad_alloc{};
    if (context_->err != 0 || redisSetTimeout(context_.get(), patience) != REDIS_OK ||
        (!place.is_unix() && redisEnableKeepAlive(context_.get()) != REDIS_OK)) {
        fail(context_->errstr);
    }
    platform::close_on_exec(descriptor());
}

void connection::start_tls() {
    translating_errors([this] {
        tls_ = server_.tls->open(server_.place.host);
        flush_tls();
    });
    while (!tls_->established()) receive();
}

void connection::log_in() {
    const std::string& user = server_.login.user;
    const std::string password = server_.login.password.value_or("");
    const reply answer = user.empty() ? call_unchecked({"AUTH", password})
                                      : call_unchecked({"AUTH", user, password});
    if (!is_error(*answer)) return;
    // The server's own words are left out, because some of its errors quote the command.
    if (is_error(*answer, "ERR max number of clients")) {
        throw unreachable{describe("has too many clients")};
    }
    throw refused{describe("refused the user name or password")};
}

reply connection::call_unchecked(words command) {
    send(encoded(command));
    for (;; receive()) {
        if (reply answer = next_message()) return answer;
    }
}

reply connection::call_if_allowed(words command) {
    reply answer = call_unchecked(command);
    if (is_error(*answer) && !passes(text_of(*answer))) return nullptr;
    return checked(std::move(answer));
}

reply connection::checked(reply answer) const {
    if (!is_error(*answer)) return answer;
    const std::string complaint = excerpt(text_of(*answer));
    if (passes(complaint)) throw unreachable{describe("cannot serve: " + complaint)};
    if (is_error(*answer, "NOAUTH")) throw refused{describe("wants a password")};
    throw refused{describe("refused a command: " + complaint)};
}

void connection::send(std::string_view bytes) {
    translating_errors([&] {
        if (!tls_) return platform::send_all(descriptor(), bytes);
        tls_->encrypt(bytes);
        try {
            flush_tls();
        } catch (const std::system_error&) {
            // TLS 1.3 rejects a client's certificate after the handshake. The alert says so.
            if (!answered_) receive();
            throw;
        }
    });
}

void connection::flush_tls() { platform::send_all(descriptor(), tls_->take_output()); }

void connection::receive() {
    translating_errors([this] {
        std::string bytes = platform::receive_some(descriptor());
        if (bytes.empty()) fail_as_closed("it closed the connection");
        if (tls_) {
            bytes = tls_->decrypt(bytes);
            flush_tls();
        }
        answered_ = answered_ || !bytes.empty();
        if (redisReaderFeed(context_->reader, bytes.data(), bytes.size()) != REDIS_OK) {
            fail(context_->reader->errstr);
        }
    });
}

reply connection::next_message() {
    void* message = nullptr;
    if (redisReaderGetReply(context_->reader, &message) != REDIS_OK) fail(context_->reader->errstr);
    return reply{static_cast<redisReply*>(message)};
}

std::string connection::describe(std::string_view fault) const {
    std::string place = excerpt(server_.place.host);
    if (!server_.place.is_unix()) place += ':' + std::to_string(server_.place.port);
    return ("taskgate: Redis at " + place + ' ').append(fault);
}

template <class Transfer>
void connection::translating_errors(Transfer transfer) {
    try {
        transfer();
    } catch (const tls_error& failure) {
        if (answered_) fail(failure.what());
        throw refused{describe("failed the TLS handshake: ") + failure.what()};
    } catch (const std::system_error& failure) {
        if (failure.code() == std::errc::timed_out) fail("no answer in time");
        fail_as_closed(failure.code().message());
    }
}

void connection::fail(std::string_view cause) const {
    throw unreachable{describe("cannot be reached: " + excerpt(cause))};
}

/// A TLS port drops a client that speaks plain text, and says nothing.
void connection::fail_as_closed(std::string_view cause) const {
    if (answered_ || server_.tls || server_.place.is_unix()) fail(cause);
    fail(std::string{cause} + "; if it needs TLS, use rediss://");
}

}  // namespace taskgate::redis::detail
