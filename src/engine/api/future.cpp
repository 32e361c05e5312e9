#include <climits>
#include <memory>
#include <stdexcept>

#include <taskgate/detail/future_base.hpp>

#include "../scheduler/attempt.hpp"
#include "../waits/waiting.hpp"
#include "callback_gates.hpp"
#include "cancel.hpp"
#include "submit.hpp"

namespace taskgate::detail {
namespace {

/// A reader that polls right behind a worker takes each task's cache lines from it. So it first
/// pauses for about one round trip, or if it has submitted more since, until the worker is well
/// ahead (`trivial`, `latency`). No worker touches a request for a permit.
nanoseconds first_poll_delay(const future_base& awaited) noexcept {
    if (awaited.traits.is_permit) return 0;
    return per_thread<newest_future>().address == &awaited ? 400 : 2 * microsecond;
}

void help_until_ended(gate_state& gate, future_base& awaited) {
    wait_result result;
    {
        scheduler_lock lock{gate.tree};
        if (awaited.state == task_state::arriving) lock.empty_inbox();
        result = wait_until_met(lock, {.what = goal::kind::future, .gate = gate, .work = &awaited});
    }
    if (result.deadlock_error) std::rethrow_exception(result.deadlock_error);
}

/// It cannot fail: `continue_with` has made the gate and holds its threads.
void call_back(task& callback) noexcept {
    gate_state& gate = gate_of(callback.extras->claim);
    accept(gate, callback);
    gate.tree.threads.cache().let_go();
}

}  // namespace

bool is_inside_a_task() noexcept { return worker::innermost() != nullptr; }

bool future_base::mark_ready() noexcept {
    task* callback = nullptr;
    std::uint32_t seen = status_.load(acquire);
    do {
        for (; seen >= one_pin; seen = status_.load(acquire)) yield();
        if ((seen & has_callback) != 0) callback = callback_;
    } while (!status_.compare_exchange_weak(seen, seen | is_ready, acq_rel, acquire));

    // From here on the future may delete this, unless it has let go.
    if ((seen & has_sleeper) != 0) unpark(&status_, INT_MAX);
    if (callback != nullptr) call_back(*callback);
    return (seen & is_abandoned) != 0;
}

void future_base::abandon() noexcept {
    if (!ready()) {
        if (traits.is_permit) cancel();
        if ((status_.fetch_add(is_abandoned, acq_rel) & is_ready) == 0) return;
    }
    delete this;
}

gate_state* future_base::retain_gate() noexcept {
    const bool is_pending = (status_.fetch_add(one_pin, acquire) & is_ready) == 0;
    if (is_pending) retain(*gate_);
    status_.fetch_sub(one_pin, release);
    return is_pending ? gate_ : nullptr;
}

void future_base::require_this_process() const {
    if (has_lost_its_threads(process_) && !ready()) throw_inherited();
}

bool future_base::cancel() noexcept {
    gate_state* gate = has_lost_its_threads(process_) ? nullptr : retain_gate();
    if (gate == nullptr) return false;
    const bool was_waiting = cancel_task(*gate, *this);
    release_gate(*gate);
    return was_waiting;
}

void future_base::wait_until_ready() {
    require_this_process();
    if (const worker* me = worker::innermost()) {
        if (gate_ == &me->tree.root) {
            help_until_ended(*gate_, *this);
        } else if (gate_state* gate = retain_gate()) {
            const std::unique_ptr<gate_state, void (*)(gate_state*)> reference{
                gate, [](gate_state* retained) { release_gate(*retained); }};
            help_until_ended(*gate, *this);
        }
    }
    sleep_until(never);
}

bool future_base::wait_for(duration patience) {
    if (ready()) return true;
    require_this_process();
    note_timed_wait();
    return patience.nanoseconds() > 0 && sleep_until(deadline_after(patience.nanoseconds()));
}

void note_timed_wait() noexcept {
    worker* me = running_worker();
    if (me != nullptr && me->top != nullptr) me->polling.store(me->top->work, relaxed);
}

bool future_base::sleep_until(nanoseconds deadline) noexcept {
    const auto is_done = [this] { return ready(); };
    if (is_done()) return true;
    const nanoseconds patience = thread_cache::spin_time();
    if (patience > 0) pause_for(first_poll_delay(*this));
    if (spin_until(is_done, patience)) return true;
    for (;;) {
        const std::uint32_t seen = status_.fetch_or(has_sleeper, acquire) | has_sleeper;
        if ((seen & is_ready) != 0) return true;
        if (deadline != never && now() >= deadline) return false;
        park(status_, seen, deadline);
    }
}

void future_base::continue_with(task& callback) {
    try {
        require_this_process();
        if (callback_ != nullptr) throw std::logic_error{"taskgate: a future takes one callback"};
        gate_state& gate = callback_gate();
        callback.extras = make_extras(gate, nullptr, {});
        gate.tree.threads.cache().hold();
    } catch (...) {
        wind_up(callback, outcome::cancelled);
        delete callback.extras;
        delete &callback;
        throw;
    }
    callback_ = &callback;
    if ((status_.fetch_add(has_callback, acq_rel) & is_ready) != 0) call_back(callback);
}

}  // namespace taskgate::detail
