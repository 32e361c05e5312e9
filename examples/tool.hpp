#pragma once

// What the checksum and fetch tools share: progress, a trace, Ctrl-C and the exit status.

#include <pthread.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <stop_token>
#include <string>
#include <thread>

#include <CLI/CLI.hpp>

#include <taskgate/errors.hpp>
#include <taskgate/observers.hpp>

/// Turns SIGINT and SIGTERM into a stop request. A second signal ends the program at once. Make it
/// before any other thread, since threads inherit which signals are blocked.
class interruption {
public:
    interruption() {
        sigset_t signals;
        sigemptyset(&signals);
        sigaddset(&signals, SIGINT);
        sigaddset(&signals, SIGTERM);
        pthread_sigmask(SIG_BLOCK, &signals, nullptr);
        listener_ = std::jthread{[this, signals](std::stop_token leaving) {
            const auto next_signal = [&] {
                int number = 0;
                sigwait(&signals, &number);
                return number;
            };
            status_ = 128 + next_signal();
            if (leaving.stop_requested()) return;
            source_.request_stop();
            next_signal();
            if (!leaving.stop_requested()) std::_Exit(status_);
        }};
    }
    ~interruption() {
        listener_.request_stop();
        pthread_kill(listener_.native_handle(), SIGINT);
    }

    [[nodiscard]] std::stop_token token() const { return source_.get_token(); }
    /// The exit status that a shell expects after the signal, or 0 if none came.
    [[nodiscard]] int status() const { return status_; }

private:
    std::stop_source source_;
    std::atomic<int> status_{0};
    std::jthread listener_;
};

class tool {
public:
    explicit tool(CLI::App& app) : name_{app.get_name()} {
        app.add_flag("-q,--quiet", quiet, "Show no progress");
        app.add_option("--trace", trace_path_, "Write a trace for ui.perfetto.dev to this file");
    }

    /// Calls `work`, which throws only if nothing more can be done. Returns the exit status.
    template <class Work>
    int run(Work work) {
        const interruption ctrl_c;
        attempt([&] { work(ctrl_c.token()); });
        if (progress_) progress_->finish();
        if (trace_) attempt([&] { trace_->save(trace_path_); });
        if (ctrl_c.status() == 0) return failed_ ? EXIT_FAILURE : EXIT_SUCCESS;
        fail("interrupted");
        return ctrl_c.status();
    }

    /// The observers that the user asked for.
    std::shared_ptr<taskgate::observer> observers(taskgate::bound total) {
        if (!trace_path_.empty()) {
            taskgate::trace{}.save(trace_path_);  // a bad path shows now, not after the work
            trace_ = std::make_shared<taskgate::trace>();
        }
        if (!quiet) {
            progress_ = std::make_shared<taskgate::progress_bar>(
                taskgate::progress_options{.total = total, .label = name_});
        }
        return taskgate::combine({progress_, trace_});
    }

    void fail(const std::string& message) {
        failed_ = true;
        const std::string line = name_ + ": " + message;
        if (progress_) return progress_->print(line);
        std::cerr << taskgate::printable(line) << '\n';
    }

    /// As `fail`, for a task that returned its error, which observers cannot see.
    void count_failure(const std::string& message) {
        if (progress_) progress_->count_failure();
        fail(message);
    }

    bool quiet = false;

private:
    template <class Step>
    void attempt(Step step) {
        try {
            step();
        } catch (const taskgate::cancelled&) {  // Ignored: `run` reports it
        } catch (const std::exception& error) {
            fail(error.what());
        }
    }

    std::string name_;
    std::string trace_path_;
    std::shared_ptr<taskgate::progress_bar> progress_;
    std::shared_ptr<taskgate::trace> trace_;
    bool failed_ = false;
};
