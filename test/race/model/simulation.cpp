#include "simulation.hpp"

#include <cstring>
#include <utility>

#include "scheduler.hpp"

namespace race {
namespace {

constexpr std::int64_t spin_time = 3000;
// NOLINTNEXTLINE(bugprone-throwing-static-initialization): it only stores its arguments
const rl::debug_info nowhere;

void* run_thread(void* of_thread) {
    const modelled_thread& me = *static_cast<modelled_thread*>(of_thread);
    const stack_t& stack = rl::ctx().threadx_->fiber_.fib.uc_stack;
    memory::add_stack(stack.ss_sp, stack.ss_size);
    return me.body(me.argument);
}

struct program : rl::test_suite<program, 1> {
    static constexpr rl::thread_id_t dynamic_thread_count = thread_count - 1;

    static void thread(unsigned /*index*/) {
        run_thread(current->threads.data());
        current->idle_allowance = for_ever;  // for the library's threads to time out
    }
};

struct relacy_context final : rl::context_impl<program, scheduler> {
    using context_impl::context_impl;

    void fail_test(const char* what, rl::test_result_e result,
                   rl::debug_info_param /*where*/) override {
        fail(result == rl::test_result_deadlock ? "hang: every thread sleeps for ever" : what);
    }
};

/// An atomic's last few values, any of which a load may see unless Relacy knows better. They are
/// kept by address, so the atomic itself can be a `constinit` one or lie in the standard library.
class atomic_history : public rl::atomic_data_impl<thread_count> {
public:
    /// If the memory holds something else, a constructor has made a new atomic there.
    void catch_up(const atomic_access& access) {
        std::uint64_t found = 0;
        std::memcpy(&found, const_cast<const void*>(access.address), access.size);
        if (std::exchange(size_, access.size) == access.size && found == latest()) return;
        for (history_record& record : history_) record.busy_ = false;
        const unsigned index = rl::ctx().threadx_->atomic_init(this);
        std::ranges::fill(history_[index].first_seen_order_, ~rl::timestamp_t{0});
        values_[index] = found;
    }

    [[nodiscard]] std::uint64_t at(unsigned index) const { return values_.at(index); }
    [[nodiscard]] std::uint64_t latest() const { return at(current_index_ % history_size); }

    void set(const atomic_access& access, unsigned index, std::uint64_t value) {
        std::memcpy(const_cast<void*>(access.address), &value, access.size);
        values_[index] = 0;
        std::memcpy(&values_[index], &value, access.size);
    }

private:
    std::array<std::uint64_t, history_size> values_{};
    std::size_t size_ = 0;
};

struct simulator {
    simulator() { settings.execution_depth_limit = 200'000; }

    rl::test_params settings;
    scheduler::shared_context_t unused;
    relacy_context context{settings, unused};
    rl::map<const volatile void*, atomic_history>::type atomics;
};

simulator* machine = nullptr;

/// One operation on an atomic. Other threads may run before it, and none during it.
class operation {
public:
    operation(const char* name, const atomic_access& access) : name_{name}, access_{access} {
        step();
        history_ = &machine->atomics[access.address];
        history_->catch_up(access);
    }
    operation(const operation&) = delete;
    operation& operator=(const operation&) = delete;
    ~operation() {
        note(name_, access_.address, value_, access_.code);
        memory::use_atomic(access_.address, access_.size, access_.code);
    }

    [[nodiscard]] std::uint64_t latest() const { return history_->latest(); }

    std::uint64_t load() {
        using info = rl::thread_info_base;
        const auto read = for_order(access_.order, &info::atomic_load_relaxed,
                                    &info::atomic_load_acquire, &info::atomic_load_relaxed,
                                    &info::atomic_load_acquire, &info::atomic_load_seq_cst);
        return value_ = history_->at((me_.*read)(history_));
    }

    std::uint64_t load_latest(std::memory_order order) {
        using info = rl::thread_info_base;
        const auto read = for_order(order, &info::atomic_load_relaxed_rmw,
                                    &info::atomic_load_acquire_rmw, &info::atomic_load_relaxed_rmw,
                                    &info::atomic_load_acquire_rmw, &info::atomic_load_seq_cst_rmw);
        return value_ = history_->at((me_.*read)(history_));
    }

    void store(std::uint64_t value) {
        using info = rl::thread_info_base;
        const auto write = for_order(access_.order, &info::atomic_store_relaxed,
                                     &info::atomic_store_relaxed, &info::atomic_store_release,
                                     &info::atomic_store_release, &info::atomic_store_seq_cst);
        history_->set(access_, (me_.*write)(history_), value_ = value);
    }

    void replace(std::uint64_t value) {
        using info = rl::thread_info_base;
        const auto write = for_order(access_.order, &info::atomic_rmw_relaxed,
                                     &info::atomic_rmw_acquire, &info::atomic_rmw_release,
                                     &info::atomic_rmw_acq_rel, &info::atomic_rmw_seq_cst);
        bool was_unseen = false;
        history_->set(access_, (me_.*write)(history_, was_unseen), value_ = value);
    }

private:
    template <class T>
    static T for_order(std::memory_order order, T relaxed, T acquire, T release, T both, T total) {
        const std::array choices{relaxed, acquire, acquire, release, both, total};
        return choices.at(static_cast<std::size_t>(order));
    }

    const char* name_;
    const atomic_access& access_;
    rl::thread_info_base& me_ = *rl::ctx().threadx_;
    atomic_history* history_ = nullptr;
    std::uint64_t value_ = 0;
};

std::uint64_t changed(std::uint64_t value, change how, std::uint64_t operand) {
    switch (how) {
        case change::add:
            return value + operand;
        case change::subtract:
            return value - operand;
        case change::bit_and:
            return value & operand;
        case change::bit_or:
            return value | operand;
        default:
            return operand;
    }
}

}  // namespace

void simulate(void (*body)(), std::uint64_t seed) {
    if (machine == nullptr) machine = new simulator;
    schedule plan{seed};
    plan.threads[0].priority = plan.draw_priority();
    plan.threads[0].argument = static_cast<void*>(&body);
    plan.threads[0].body = [](void* scenario) -> void* {
        (*static_cast<void (**)()>(scenario))();
        return nullptr;
    };

    memory::begin_schedule();
    current = &plan;
    machine->context.iteration(1);
    machine->atomics.clear();
    memory::end_schedule();
}

const std::size_t* vector_clock() noexcept { return rl::ctx().threadx_->acq_rel_order_; }

unsigned pick(unsigned limit) noexcept { return current->pick(limit); }

std::size_t this_thread() noexcept { return current->running; }

std::size_t start_thread(void* (*body)(void*), void* argument) noexcept {
    // Relacy hands out its threads from the last to the second.
    std::size_t index = max_threads - 1;
    while (index > 0 && current->threads[index].end != nullptr) --index;
    if (index == 0) fail("the scenario needs more threads than the model has");

    modelled_thread& thread = current->threads[index];
    thread.priority = current->draw_priority();
    thread.body = body;
    thread.argument = argument;
    thread.end = rl::ctx().create_thread(run_thread, &thread);
    note("start thread", nullptr, index, nullptr);
    step();
    return index;
}

void join_thread(std::size_t thread) noexcept {
    current->threads[thread].end->wait(false, false, nowhere);
}

bool is_parked(std::size_t thread) noexcept {
    return current->threads[thread].parked_on != nullptr;
}

std::size_t core_count() noexcept { return current->cores; }
void step() noexcept { rl::ctx().sched(); }

void yield() noexcept {
    current->clock += spin_time;
    rl::ctx().yield(1, nowhere);
}

void park(const std::atomic<std::uint32_t>& word, std::uint32_t expected,
          std::int64_t deadline) noexcept {
    const atomic_access access{&word, sizeof word, {}, __builtin_return_address(0)};
    if (operation{"park", access}.load_latest({}) != expected || one_in(32)) return;
    modelled_thread& me = current->threads[this_thread()];
    me.parked_on = &word;
    me.wakes_at = deadline;
    rl::ctx().park_current_thread(deadline != for_ever, false, false, nowhere);
}

void unpark(const std::atomic<std::uint32_t>* word, int threads) noexcept {
    step();
    note("unpark", word, static_cast<std::uint64_t>(threads), __builtin_return_address(0));
    const std::size_t first = pick(max_threads);
    for (std::size_t i = 0; i < max_threads && threads > 0; ++i) {
        const std::size_t index = (first + i) % max_threads;
        if (current->threads[index].parked_on != word) continue;
        current->threads[index].parked_on = nullptr;
        rl::ctx().unpark_thread(static_cast<rl::thread_id_t>(index), false, nowhere);
        --threads;
    }
}

std::int64_t read_clock() noexcept {
    if (std::exchange(current->is_spinning, false)) current->clock += spin_time;
    return current->clock += current->tick;
}

void spin() noexcept { current->is_spinning = true; }
void may_idle_for(std::int64_t span) noexcept { current->idle_allowance = span; }

std::uint64_t load(const atomic_access& access) noexcept {
    return operation{"load", access}.load();
}

void store(const atomic_access& access, std::uint64_t value) noexcept {
    operation{"store", access}.store(value);
}

std::uint64_t modify(const atomic_access& access, change how, std::uint64_t operand) noexcept {
    operation atomically{"modify", access};
    const std::uint64_t before = atomically.latest();
    atomically.replace(changed(before, how, operand));
    return before;
}

bool compare_exchange(const atomic_access& access, std::uint64_t& expected, std::uint64_t desired,
                      std::memory_order on_failure, bool is_weak) noexcept {
    operation atomically{"compare-exchange", access};
    if (atomically.latest() != expected || (is_weak && one_in(8))) {
        expected = atomically.load_latest(on_failure);
        return false;
    }
    atomically.replace(desired);
    return true;
}

}  // namespace race
