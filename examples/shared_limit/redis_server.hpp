#pragma once

// A Redis server of one's own. The Redis tests and benchmark use it too.

#include <arpa/inet.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <chrono>
#include <fstream>
#include <optional>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "processes.hpp"

namespace local {

/// A socket that is bound to a free port on 127.0.0.1.
class port {
public:
    port() : socket_{new_socket()} {
        address_.sin_family = AF_INET;
        address_.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        const int yes = 1;
        ::setsockopt(socket_, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
        socklen_t length = sizeof address_;
        checked(::bind(socket_, reinterpret_cast<sockaddr*>(&address_), length), "bind");
        ::getsockname(socket_, reinterpret_cast<sockaddr*>(&address_), &length);
    }
    port(const port&) = delete;
    port& operator=(const port&) = delete;
    ~port() { ::close(socket_); }

    [[nodiscard]] int number() const noexcept { return ntohs(address_.sin_port); }
    [[nodiscard]] int descriptor() const noexcept { return socket_; }

    /// `login` is empty or ends in '@'.
    [[nodiscard]] std::string url(const std::string& login = "") const {
        return "redis://" + login + "127.0.0.1:" + std::to_string(number());
    }

    /// A socket connected to the port, or -1.
    [[nodiscard]] int connect() const {
        const int client = new_socket();
        if (::connect(client, reinterpret_cast<const sockaddr*>(&address_), sizeof address_) == 0) {
            return client;
        }
        ::close(client);
        return -1;
    }

    /// The next client of a port that listens, or -1.
    [[nodiscard]] int accept() const {
#ifdef SOCK_CLOEXEC
        return ::accept4(socket_, nullptr, nullptr, SOCK_CLOEXEC);
#else
        return closing_on_exec(::accept(socket_, nullptr, nullptr));
#endif
    }

private:
#ifdef SOCK_CLOEXEC
    static int new_socket() {
        return checked(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket");
    }
#else
    static int closing_on_exec(int socket) { return ::fcntl(socket, F_SETFD, FD_CLOEXEC), socket; }
    static int new_socket() {
        return closing_on_exec(checked(::socket(AF_INET, SOCK_STREAM, 0), "socket"));
    }
#endif

    friend class server_port;

    int socket_;
    sockaddr_in address_{};
};

/// A port for another process to listen on. Only Linux lets a second socket bind the same address,
/// so only there it stays bound, and no stranger can take it while its server is down.
class server_port : public port {
#ifndef __linux__
public:
    server_port() { ::close(std::exchange(socket_, -1)); }
#endif
};

class redis_server : public server_port {
public:
    redis_server() : redis_server{std::vector<std::string>{}} {}
    explicit redis_server(std::vector<std::string> settings) : settings_{std::move(settings)} {
        const std::ofstream empty{directory_ / "redis.conf"};  // a Sentinel must have one
        start();
    }

    /// It starts with what a SAVE has left, if anything.
    void start() {
        // clang-format off
        std::vector<std::string> command{
            "redis-server", directory_ / "redis.conf", "--bind", "127.0.0.1",
            "--port", std::to_string(number()), "--dir", directory_ / "",
            "--save", "", "--logfile", "log"};
        // clang-format on
        command.insert(command.end(), settings_.begin(), settings_.end());
        process_.emplace(process::run(std::move(command)));
        for (; process_->running(); std::this_thread::sleep_for(std::chrono::milliseconds{2})) {
            if (const int client = connect(); client >= 0) {
                ::close(client);
                return;
            }
        }
        throw std::runtime_error{"redis-server did not start; is it installed and on the PATH?"};
    }

    void kill() noexcept { process_.reset(); }
    void signal(int number) const noexcept {
        if (process_) process_->signal(number);
    }

private:
    std::vector<std::string> settings_;
    scratch_directory directory_;
    std::optional<process> process_;
};

}  // namespace local
