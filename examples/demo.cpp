// Runs a few loads through a gate, and draws when each task really started and ended.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <future>
#include <iomanip>
#include <iostream>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include <taskgate/available_cpus.hpp>
#include <taskgate/gate.hpp>

namespace {

using namespace std::chrono_literals;

constexpr std::size_t task_count = 8;

/// Each task writes its own row, so no lock is needed.
class timeline {
public:
    template <class Work>
    void record(std::size_t task, Work work) {
        row& mine = rows_[task];
        mine.start = elapsed_ms();
        try {
            work(task);
        } catch (...) {
            mine.end = elapsed_ms();
            throw;
        }
        mine.end = elapsed_ms();
    }

    void annotate(std::size_t task, const std::string& note) { rows_[task].note = "  " + note; }

    void print() const {
        constexpr int columns = 44;
        const double total = std::ranges::max(rows_, {}, &row::end).end;
        const double ms_per_column = std::max(10.0, total / columns);

        std::cout << std::fixed << std::setprecision(0);
        for (std::size_t task = 0; task < task_count; ++task) {
            const row& each = rows_[task];
            const long first = std::lround(each.start / ms_per_column);
            const long last = std::max(first + 1, std::lround(each.end / ms_per_column));
            std::cout << "  task " << task + 1 << ' ';
            for (int column = 0; column < columns; ++column) {
                std::cout << (first <= column && column < last ? "█" : "·");
            }
            std::cout << std::setw(5) << each.start << " to " << std::setw(3) << each.end << " ms"
                      << each.note << '\n';
        }
        const int count = rounds();
        std::cout << "  " << count << (count == 1 ? " round" : " rounds") << ", peak concurrency "
                  << peak() << ", " << total << " ms in all\n\n"
                  << std::flush;
    }

private:
    struct row {
        double start = 0;
        double end = 0;
        std::string note;
    };

    [[nodiscard]] double elapsed_ms() const {
        return std::chrono::duration<double, std::milli>{std::chrono::steady_clock::now() - origin_}
            .count();
    }

    /// The most tasks that ran at one instant.
    [[nodiscard]] std::ptrdiff_t peak() const {
        std::ptrdiff_t most = 0;
        for (const row& starting : rows_) {
            const auto running = [&](const row& other) {
                return other.start <= starting.start && starting.start < other.end;
            };
            most = std::max(most, std::ranges::count_if(rows_, running));
        }
        return most;
    }

    /// The most tasks that ran one after another.
    [[nodiscard]] int rounds() const {
        std::vector<row> by_end = rows_;
        std::ranges::sort(by_end, {}, &row::end);
        int count = 0;
        double busy_until = 0;
        for (const row& each : by_end) {
            if (each.start < busy_until) continue;
            busy_until = each.end;
            ++count;
        }
        return count;
    }

    std::chrono::steady_clock::time_point origin_ = std::chrono::steady_clock::now();
    std::vector<row> rows_{task_count};
};

void block(std::size_t /*task*/) { std::this_thread::sleep_for(100ms); }

void compute(std::size_t task) {
    volatile double root = static_cast<double>(task);  // volatile keeps the unused result computed
    for (int step = 0; step < 8'000'000; ++step) root = std::sqrt(root + step);
}

void fail_third(std::size_t task) {
    block(task);
    if (task == 2) throw std::runtime_error{"disk full"};
}

/// `submit` takes a callable and returns its `std::future`, as a gate does.
template <class Submit, class Work>
void show(const std::string& title, const Submit& submit, Work work) {
    std::cout << title << '\n';
    timeline times;
    std::vector<std::future<void>> results(task_count);
    for (std::size_t task = 0; task < task_count; ++task) {
        results[task] = submit([&times, task, work] { times.record(task, work); });
    }
    for (std::size_t task = 0; task < task_count; ++task) {
        try {
            results[task].get();
        } catch (const std::runtime_error& error) {
            times.annotate(task, error.what());
        }
    }
    times.print();
}

}  // namespace

int main() {
    for (const int limit : {2, 3, 8}) {
        show("8 tasks that block for 100 ms, limit " + std::to_string(limit), taskgate::gate{limit},
             block);
    }

    const std::size_t cores = taskgate::available_cpus();
    show("8 tasks that compute, limit " + std::to_string(cores) + " (one for each core)",
         taskgate::gate{cores}, compute);

    show("Task 3 throws, limit 2: its future has the exception, and its slot comes back",
         taskgate::gate{2}, fail_third);

    const auto unbounded = [](auto task) { return std::async(std::launch::async, task); };
    show("The blocking tasks on an unbounded pool: all hit the resource at once", unbounded, block);
    show("The computing tasks on an unbounded pool: they share the cores", unbounded, compute);
}
