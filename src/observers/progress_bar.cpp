#include <algorithm>
#include <atomic>
#include <mutex>
#include <stdexcept>
#include <utility>

#include <taskgate/observers.hpp>

#include "../platform/io_thread.hpp"
#include "../platform/terminal.hpp"
#include "../platform/thread.hpp"
#include "../runtime/mutex.hpp"
#include "../runtime/steady_condition.hpp"
#include "progress_line.hpp"

namespace taskgate {
namespace {

using namespace std::chrono_literals;
using std::chrono::steady_clock;

constexpr const char* erase_line = "\r\x1b[K";

void validate(const progress_options& options) {
    if (options.out == nullptr) throw std::invalid_argument{"taskgate: out is a null pointer"};
    if (options.interval && options.interval->nanoseconds() <= 0) {
        throw std::invalid_argument{"taskgate: interval must be positive"};
    }
}

}  // namespace

struct progress_bar::state {
    explicit state(const progress_options& options)
        : out{options.out}, on_terminal{detail::platform::can_redraw(out)}, label{options.label} {}

    void draw_every(std::chrono::nanoseconds interval) {
        std::unique_lock lock{drawing};
        while (!finishing.wait_for(lock, interval, [this] { return finished; })) {
            if (began.load(std::memory_order_acquire)) write(update());
        }
    }

    /// The text that brings the display up to date. Needs `drawing`.
    std::string update() {
        detail::progress now{.label = label, .total = total, .finished = finished};
        now.failed = failed.load(std::memory_order_relaxed);
        now.cancelled = cancelled.load(std::memory_order_acquire);
        now.done = done.load(std::memory_order_relaxed);
        if (began.load(std::memory_order_acquire)) {
            now.elapsed = steady_clock::now() - first_queued;
            if (label.empty()) now.label = first_gate;
        }
        if (!on_terminal) return plain_line(now) + '\n';
        bar = terminal_line(now, detail::platform::columns_of(out));
        return erase_line + (finished ? std::exchange(bar, {}) + '\n' : bar);
    }

    void write(const std::string& text) const { detail::platform::write_text(out, text); }

    // `cancelled` releases the step of `done` before it, and so is never seen to exceed it.
    alignas(128) std::atomic<std::uint64_t> done{0};
    std::atomic<std::uint64_t> failed{0};
    std::atomic<std::uint64_t> cancelled{0};

    alignas(128) std::atomic<bool> began{false};  // releases the next two
    steady_clock::time_point first_queued;
    std::string first_gate;
    detail::mutex beginning;

    // A forked child has no drawer, and may find the locks held. So there the bar draws nothing,
    // and is never freed.
    const detail::platform::birthplace origin;

    std::FILE* const out;
    const bool on_terminal;
    const std::string label;

    // Guards the rest, and `out`. It is held while a write blocks, which `detail::mutex` would
    // poll.
    std::mutex drawing;
    detail::steady_condition finishing;
    std::optional<std::uint64_t> total;
    std::string bar;  // as it stands on the terminal
    bool finished = false;

    detail::platform::thread_handle drawer{};
};

progress_bar::progress_bar(const progress_options& options) {
    validate(options);
    state_ = std::make_unique<state>(options);
    set_total(options.total);
    const duration interval = options.interval.value_or(state_->on_terminal ? 100ms : 5s);
    state_->drawer =
        detail::platform::start_thread("taskgate-bar", 0, [own = state_.get(), interval] {
            own->draw_every(std::chrono::nanoseconds{interval.nanoseconds()});
        });
}

progress_bar::~progress_bar() {
    if (state_->origin.inherited()) {
        static_cast<void>(state_.release());
        return;
    }
    finish();
    detail::platform::join(state_->drawer);
}

void progress_bar::set_total(bound total) {
    if (total.negative()) throw std::invalid_argument{"taskgate: total must not be negative"};
    if (state_->origin.inherited()) return;
    const std::lock_guard lock{state_->drawing};
    state_->total = total.value() == bound::none ? std::nullopt : std::optional{total.value()};
}

void progress_bar::count_failure() { state_->failed.fetch_add(1, std::memory_order_relaxed); }

void progress_bar::print(std::string_view line) {
    const std::string text = printable(line) + '\n';
    if (state_->origin.inherited()) return state_->write(text);
    const std::lock_guard lock{state_->drawing};
    state_->write(state_->bar.empty() ? text : erase_line + text + state_->bar);
}

void progress_bar::finish() {
    if (state_->origin.inherited()) return;
    const std::lock_guard lock{state_->drawing};
    if (std::exchange(state_->finished, true)) return;
    state_->finishing.notify_all();
    state_->write(state_->update());
}

void progress_bar::on_queued(const task_event& task) {
    if (state_->began.load(std::memory_order_relaxed) || state_->origin.inherited()) return;
    const std::lock_guard lock{state_->beginning};
    if (state_->began.load(std::memory_order_relaxed)) return;
    state_->first_queued = task.queued;
    state_->first_gate = task.gate;
    state_->began.store(true, std::memory_order_release);
}

void progress_bar::on_end(const task_event& /*task*/, outcome result) {
    state_->done.fetch_add(1, std::memory_order_relaxed);
    if (result == outcome::cancelled) {
        state_->cancelled.fetch_add(1, std::memory_order_release);
    } else if (result != outcome::succeeded) {
        count_failure();
    }
}

}  // namespace taskgate
