#include <utility>

#include <taskgate/permit.hpp>

#include "../scheduler/settlement.hpp"
#include "../scheduler/timekeeping.hpp"

namespace taskgate {
namespace detail {
namespace {

future<permit> send_request(const route& to, future_base*& request) {
    submission way_in{to, permit_request::kind, if_full::block};
    auto* made = new permit_request{*to.gate};
    request = made;
    return way_in.send(*made);
}

/// The thread that would settle it may be held up by a destructor that waits for the caller.
void settle_if_rejected(gate_state& gate, task& request) noexcept {
    scheduler_lock lock{gate.tree};
    list<task> callbacks;
    if (may_settle(request)) callbacks.push_back(request);
    run_callbacks(lock, callbacks);
}

}  // namespace

future<permit> request_permit(const route& to) {
    future_base* request = nullptr;
    return send_request(to, request);
}

permit acquire_permit(const route& to) { return request_permit(to).get(); }

std::optional<permit> try_acquire_permit(const route& to, duration patience) {
    task_options options = to.options != nullptr ? *to.options : task_options{};
    if (patience.nanoseconds() < options.start_within.nanoseconds())
        options.start_within = patience;

    const gate_reference alive{*to.gate};
    future_base* request = nullptr;
    future<permit> answer = send_request({to.gate, &options}, request);
    nanoseconds due = request->ready() ? never : deadline_after(options.start_within.nanoseconds());
    for (; !request->sleep_until(due); due = now() + check_period) {
        settle_if_rejected(*to.gate, *request);
    }
    if (request->rejected == rejection::expired) return std::nullopt;
    return answer.get();
}

}  // namespace detail

void permit::release() noexcept {
    detail::permit_state* held = std::exchange(state_, nullptr);
    if (held == nullptr) return;
    detail::gate_state& gate = gate_of(held->held);
    if (is_inherited(gate)) return;
    {
        const detail::scheduler_lock lock{gate.tree};
        lock->tasks.take_back(*held);
    }
    delete held;
    release_gate(gate);
}

}  // namespace taskgate
