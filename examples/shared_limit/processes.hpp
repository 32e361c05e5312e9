#pragma once

// Child processes, and memory that they share. Tests and a benchmark use these too.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <concepts>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <new>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "this_process.hpp"

namespace local {

/// Returns the result of a system call, or throws its error.
template <std::signed_integral Result>
Result checked(Result result, const char* call) {
    if (result < 0) throw std::system_error{errno, std::generic_category(), call};
    return result;
}

/// Is killed when this object goes, or where the system can do so, when its parent does.
class process {
public:
    /// Runs `body` in a fork of this process.
    template <std::invocable Body>
    explicit process(Body body) : id_{checked(::fork(), "fork")} {
        if (id_ != 0) return;
        end_with_parent();
        try {
            body();
        } catch (const std::exception& failure) {
            std::fprintf(stderr, "%s\n", failure.what());
            ::_exit(1);
        }
        ::_exit(0);
    }

    /// Runs a program.
    static process run(std::vector<std::string> command) {
        std::vector<char*> words(command.size() + 1);
        for (std::size_t i = 0; i < command.size(); ++i) words[i] = command[i].data();
        return process{[&] { checked(::execvp(words[0], words.data()), words[0]); }};
    }

    process(process&& other) noexcept : id_{std::exchange(other.id_, 0)} {}
    ~process() { kill(); }

    void signal(int number) const noexcept {
        if (id_ != 0) ::kill(id_, number);
    }

    /// Waits for its end, and returns whether it succeeded.
    bool join() noexcept {
        int status = -1;
        if (id_ != 0) ::waitpid(std::exchange(id_, 0), &status, 0);
        return status == 0;
    }

    void kill() noexcept {
        signal(SIGKILL);
        join();
    }

    [[nodiscard]] bool running() noexcept {
        if (id_ != 0 && ::waitpid(id_, nullptr, WNOHANG) != 0) id_ = 0;
        return id_ != 0;
    }

private:
    pid_t id_;
};

/// A new directory, which goes with this object.
class scratch_directory {
public:
    scratch_directory() : path_{std::filesystem::temp_directory_path() / "taskgate-XXXXXX"} {
        checked(::mkdtemp(path_.data()) == nullptr ? -1 : 0, "mkdtemp");
    }
    scratch_directory(const scratch_directory&) = delete;
    scratch_directory& operator=(const scratch_directory&) = delete;
    ~scratch_directory() {
        std::error_code ignored;
        std::filesystem::remove_all(path_, ignored);
    }

    [[nodiscard]] std::string operator/(const std::string& name) const {
        return path_ + '/' + name;
    }

private:
    std::string path_;
};

/// The path of a program that was built beside this one.
inline std::string sibling_program(const char* name) {
    return own_program().replace_filename(name);
}

/// A `T` that children see too: through `fork`, or by opening the inherited descriptor.
template <class T>
class shared {
public:
    shared() : shared{nameless_file()} { new (object_) T{}; }

    explicit shared(int descriptor) : descriptor_{descriptor} {
        checked(::ftruncate(descriptor_, sizeof(T)), "ftruncate");
        void* memory =
            ::mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
        checked(memory == MAP_FAILED ? -1 : 0, "mmap");
        object_ = static_cast<T*>(memory);
    }

    shared(const shared&) = delete;
    shared& operator=(const shared&) = delete;
    ~shared() {
        ::munmap(object_, sizeof(T));
        ::close(descriptor_);
    }

    T& operator*() const noexcept { return *object_; }
    T* operator->() const noexcept { return object_; }
    [[nodiscard]] int descriptor() const noexcept { return descriptor_; }

private:
    static int nameless_file() {
        const scratch_directory folder;
        return checked(::open((folder / "shared").c_str(), O_RDWR | O_CREAT, 0600), "open");
    }

    int descriptor_;
    T* object_ = nullptr;
};

/// Counts tasks that run at once, with no help from taskgate or Redis.
struct meter {
    std::atomic<int> running{0};
    std::atomic<int> peak{0};
    std::atomic<long> finished{0};

    void enter() noexcept {
        const int now = ++running;
        int highest = peak;
        while (now > highest && !peak.compare_exchange_weak(highest, now)) {
        }
    }

    void leave() noexcept {
        --running;
        ++finished;
    }
};

}  // namespace local
