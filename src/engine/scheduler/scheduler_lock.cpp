#include "scheduler_lock.hpp"

#include "timekeeping.hpp"

namespace taskgate::detail {

void scheduler_lock::catch_up() const noexcept { pass_time(*this); }

bool scheduler_lock::enqueue_all(task* newest) const noexcept {
    if (newest == nullptr) return false;
    task_tracker& tasks = (*this)->tasks;
    tree.mutex_.set_long_section(true);
    tasks.enqueue_all(newest);
    tree.mutex_.set_long_section(false);
    if (tasks.keeps_time) tasks.now = now();
    return true;
}

void throw_inherited() {
    if (platform::other_threads_were_killed()) {
        throw error{"taskgate: the process is ending, and Windows has stopped its other threads"};
    }
    throw error{
        "taskgate: this gate was made before a fork, and was busy then or has an arena or a shared "
        "limit; the child process needs a new one"};
}

}  // namespace taskgate::detail
