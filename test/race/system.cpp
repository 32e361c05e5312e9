// Stands in for src/platform, src/runtime/arena.cpp and src/runtime/blocks.cpp.

#include <thread>

#include <pthread.h>

#include "model/simulation.hpp"
#include "platform/clock.hpp"
#include "platform/environment.hpp"
#include "platform/process.hpp"
#include "platform/terminal.hpp"
#include "platform/thread.hpp"
#include "runtime/arena.hpp"
#include "runtime/blocks.hpp"
#include "scenario.hpp"

namespace {

struct thread_role {
    bool is_timer = false;
};

}  // namespace

bool race::is_timer_thread() noexcept {
    return taskgate::detail::per_thread<thread_role>().is_timer;
}

namespace taskgate::detail {

static_assert(never == race::for_ever);

nanoseconds now() noexcept { return race::read_clock(); }
nanoseconds coarse_now() noexcept { return now() / (4 * millisecond) * (4 * millisecond); }

namespace platform {

unsigned fork_count = 0;
bool add_fork_handlers(const fork_handlers& /*handlers*/) noexcept { return true; }
void pin_library() noexcept {}
void write_text(std::FILE* out, const std::string& text) { std::fputs(text.c_str(), out); }

thread_handle start_thread(const std::string& name, std::size_t /*stack_size*/,
                           std::function<void()> body) {
    std::thread started{[is_timer = name == "taskgate-timer", body = std::move(body)] {
        per_thread<thread_role>().is_timer = is_timer;
        body();
    }};
    const auto handle = static_cast<thread_handle>(started.native_handle());
    started.detach();  // the model can join it all the same
    return handle;
}
void join(thread_handle thread) noexcept { pthread_join(static_cast<pthread_t>(thread), nullptr); }
void detach(thread_handle /*thread*/) noexcept {}

thread_id this_thread_id() noexcept { return race::this_thread(); }
bool is_runnable(thread_id thread) noexcept { return !race::is_parked(thread); }
bool stack_is_low() noexcept { return race::one_in(8); }
void use_precise_timers() noexcept {}
void relax(int /*times*/) noexcept { race::spin(); }
bool intercept_thread_exit() noexcept { return false; }
void test_cancellation() {}
void* exchange_caught_exceptions(void* /*newest*/) noexcept { return nullptr; }
bool thread_must_end() noexcept { return false; }

// All threads have the same environment.
int rank_of(const thread_priority& /*priority*/) noexcept { return 0; }
thread_priority current_priority() noexcept { return {}; }
thread_environment current_environment() noexcept { return {}; }
void set_environment(const thread_environment& /*wanted*/) noexcept {}
void use_process_affinity() noexcept {}
std::size_t cpus_in(const thread_environment& /*environment*/) noexcept { return process_cpus(); }
std::size_t process_cpus() noexcept { return race::core_count(); }
signal_mask current_signal_mask() noexcept { return {}; }
void set_signal_mask(const signal_mask& /*mask*/) noexcept {}
void block_asynchronous_signals() noexcept {}

}  // namespace platform

// An arena is two workers wide, and runs each job on a new thread.
void prepare_arenas() {}
void enter_own_arena() noexcept {}
void run_in_own_context(job& work) noexcept { work.run(); }
std::size_t width_of(arena_ref /*arena*/) { return 2; }
void enqueue(arena_ref /*arena*/, job& work) {
    std::thread{[&work] { work.run(); }}.detach();
}

void* allocate_block(std::size_t size) { return ::operator new(size); }
void free_block(void* block, std::size_t /*size*/) noexcept { ::operator delete(block); }
void flush_freed_blocks() noexcept {}
void lock_blocks_before_fork() noexcept {}
void unlock_blocks_after_fork(bool /*is_child*/) noexcept {}

}  // namespace taskgate::detail
