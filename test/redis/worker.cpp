// The other process in a Redis test: redis_worker JOB URL NAME SIZE LEASE_MS BOARD NUMBER

#include <chrono>
#include <cstdlib>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include <taskgate/redis.hpp>
#include <taskgate/taskgate.hpp>

#include "board.hpp"

namespace {

class worker {
public:
    explicit worker(const std::vector<std::string>& words)
        : url_{words.at(2)},
          name_{words.at(3)},
          options_{.concurrency = std::stoi(words.at(4)),
                   .lease = std::chrono::milliseconds{std::stoi(words.at(5))}},
          board_{std::stoi(words.at(6))},
          number_{std::stoul(words.at(7))} {}

    /// Runs one short task.
    void once() const { taskgate::gate{gate_options()}.submit(task()).get(); }

    /// Keeps a slot until the test finishes, even when asked to stop.
    void hold() const {
        taskgate::gate limit{gate_options()};
        limit.post([this](std::stop_token stop) {
            const std::stop_callback count{stop, [this] { ++board_->asked_to_stop; }};
            board_->enter(taskgate::redis::fencing_token());
            if (!eventually([this] { return board_->finish.load(); })) std::abort();
            board_->tasks.leave();
        });
    }

    /// Keeps a backlog of short tasks until the test finishes.
    void churn() const {
        taskgate::gate limit{gate_options()};
        while (!board_->finish) limit.post(task());
    }

    /// Leaves tasks in a static gate for the exit to deal with.
    void leave_to_exit() const {
        static taskgate::gate limit{gate_options()};
        for (int i = 0; i < 10; ++i) limit.post(task());
    }

    /// Forks with a slot in use. The child destroys what it inherited, and then starts afresh.
    void fork() const {
        auto limit = std::make_unique<taskgate::gate>(gate_options());
        taskgate::permit slot = limit->acquire();
        local::process child{[&] {
            slot.release();
            limit.reset();
            once();
        }};
        board_->tasks.enter();
        if (!eventually([this] { return board_->finish.load(); })) std::abort();
        board_->tasks.leave();
        slot.release();
        if (!child.join()) throw std::runtime_error{"the forked child failed"};
    }

private:
    [[nodiscard]] taskgate::gate_options gate_options() const {
        return {.concurrency = 4,
                .max_pending = 64,
                .on_error = [](std::exception_ptr) {},
                .shared = taskgate::redis::limit(url_, name_, options_)};
    }

    [[nodiscard]] std::function<void()> task() const {
        return [this] {
            board_->enter(taskgate::redis::fencing_token());
            board_->place.at(number_) = board_->tasks.finished.load();
            ++board_->runs.at(number_);
            // Long enough for tasks to overlap, were they let, however few the cores.
            std::this_thread::sleep_for(std::chrono::microseconds{100});
            board_->tasks.leave();
        };
    }

    std::string url_;
    std::string name_;
    taskgate::redis::limit_options options_;
    local::shared<board> board_;
    std::size_t number_;
};

}  // namespace

int main(int count, char** arguments) {
    const std::vector<std::string> words(arguments, arguments + count);
    static const worker self{words};
    const std::map<std::string, void (worker::*)() const> jobs{
        {"once", &worker::once},
        {"hold", &worker::hold},
        {"churn", &worker::churn},
        {"leave_to_exit", &worker::leave_to_exit},
        {"fork", &worker::fork}};
    (self.*jobs.at(words.at(1)))();
}
