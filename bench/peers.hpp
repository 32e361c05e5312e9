#pragma once

// The pools that taskgate is compared with. Each takes a limit, which is its thread count, and has
// `post`. Each can run that many blocking tasks at once, as a gate can.

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <type_traits>
#include <utility>
#include <vector>

#include <blockingconcurrentqueue.h>
#include <oneapi/tbb/flow_graph.h>
#include <asio/post.hpp>
#include <asio/thread_pool.hpp>
#ifdef TASKGATE_BENCH_FOLLY
#include <folly/executors/CPUThreadPoolExecutor.h>
#endif
#ifdef TASKGATE_BENCH_TASKFLOW
#include <taskflow/taskflow.hpp>
#endif

#include "arena.hpp"
#include "contender.hpp"
#include "job.hpp"

namespace bench {

/// A mutex, a condition variable and a queue. If it `Grows`, it ignores the limit and starts a
/// thread for every task that finds none idle.
template <bool Grows>
class locking_pool {
public:
    explicit locking_pool(std::size_t limit) {
        const std::lock_guard lock{mutex_};
        while (!Grows && threads_.size() < limit) add_thread();
    }
    ~locking_pool() {
        const std::lock_guard lock{mutex_};
        closing_ = true;
        wake_.notify_all();
    }

    void post(job task) {
        std::unique_lock lock{mutex_};
        queue_.push_back(std::move(task));
        if (Grows && queue_.size() > idle_) add_thread();
        const bool somebody_waits = idle_ > 0;
        lock.unlock();
        if (somebody_waits) wake_.notify_one();
    }

private:
    void add_thread() {
        threads_.emplace_back([this] { work(); });
        ++idle_;
    }

    void work() {
        std::unique_lock lock{mutex_};
        for (;;) {
            wake_.wait(lock, [&] { return closing_ || !queue_.empty(); });
            if (queue_.empty()) return;
            job task = std::move(queue_.front());
            queue_.pop_front();
            --idle_;
            lock.unlock();
            task.run();
            lock.lock();
            ++idle_;
        }
    }

    std::mutex mutex_;
    std::condition_variable wake_;
    std::deque<job> queue_;
    std::size_t idle_ = 0;
    bool closing_ = false;
    std::vector<std::jthread> threads_;  // last, so that they are joined first
};

/// Threads on moodycamel's lock-free blocking queue.
class moodycamel_pool {
public:
    explicit moodycamel_pool(std::size_t limit) {
        while (threads_.size() < limit) threads_.emplace_back([this] { work(); });
    }
    ~moodycamel_pool() {
        for (std::size_t i = 0; i < threads_.size(); ++i) queue_.enqueue(std::nullopt);
    }

    void post(job task) { queue_.enqueue(std::move(task)); }

private:
    void work() {
        moodycamel::ConsumerToken consumer{queue_};
        for (std::optional<job> task; queue_.wait_dequeue(consumer, task), task;) task->run();
    }

    moodycamel::BlockingConcurrentQueue<std::optional<job>> queue_;
    std::vector<std::jthread> threads_;  // last, so that they are joined first
};

class tbb_enqueue {
public:
    explicit tbb_enqueue(std::size_t limit) : workers_{limit} {}

    template <class Fn>
    void post(Fn fn) {
        workers_.arena.enqueue(const_callable<Fn>{std::move(fn)});
    }

private:
    template <class Fn>
    struct const_callable {
        mutable Fn fn;
        void operator()() const { fn(); }
    };

    worker_arena workers_;
};

class tbb_node {
public:
    explicit tbb_node(std::size_t limit)
        : workers_{limit}, node_{graph_, limit, [](const message& task) { task(); }} {
        workers_.arena.execute([&] { graph_.reset(); });  // binds the graph to the arena
    }
    ~tbb_node() { graph_.wait_for_all(); }

    template <class Fn>
    void post(Fn fn) {
        if constexpr (std::is_copy_constructible_v<Fn>) {
            node_.try_put(std::move(fn));
        } else {  // messages are copied, but each runs once
            node_.try_put([owned = new Fn{std::move(fn)}] { (*std::unique_ptr<Fn>{owned})(); });
        }
    }

private:
    using message = std::function<void()>;

    worker_arena workers_;
    tbb::flow::graph graph_;
    tbb::flow::function_node<message> node_;
};

class asio_pool {
public:
    explicit asio_pool(std::size_t limit) : pool_{limit} {}

    template <class Fn>
    void post(Fn fn) {
        asio::post(pool_, std::move(fn));
    }

private:
    asio::thread_pool pool_;
};

#ifdef TASKGATE_BENCH_FOLLY
/// With a fixed thread count, which spares `add` some work. If `Throttled`, it wakes at most one
/// thread in 100 µs, which is Folly's remedy for short tasks.
template <bool Throttled>
class folly_pool {
    using executor = folly::CPUThreadPoolExecutor;

public:
    explicit folly_pool(std::size_t limit)
        : pool_{std::pair{limit, limit}, Throttled ? executor::makeThrottledLifoSemQueue(100us)
                                                   : executor::makeDefaultQueue()} {}

    void post(folly::Func task) { pool_.add(std::move(task)); }

private:
    executor pool_;
};
#endif

#ifdef TASKGATE_BENCH_TASKFLOW
class taskflow_pool {
public:
    explicit taskflow_pool(std::size_t limit) : pool_{limit} {}

    template <class Fn>
    void post(Fn fn) {
        pool_.silent_async(std::move(fn));
    }
    template <class Fn>
    auto submit(Fn fn) {
        return pool_.async(std::move(fn));
    }

private:
    tf::Executor pool_;
};
#endif

/// No pool at all: shows what a case costs by itself.
struct same_thread {
    explicit same_thread(std::size_t /*limit*/) {}
    void post(auto fn) { fn(); }
};

/// The unbounded pool keeps no limit, so where the limit sets the pace it is only a reference.
enum class unbounded : std::uint8_t { peer, reference, absent };

template <verb Verb, class Body>
void add_peers(const std::string& name, Body body, unbounded role = unbounded::peer) {
    if (role != unbounded::absent) {
        const char* const as = role == unbounded::peer ? "/unbounded" : "/reference.unbounded";
        add_contender<Verb, locking_pool<true>>(name + as, body);
    }
    add_contender<Verb, locking_pool<false>>(name + "/mutex", body);
    add_contender<Verb, moodycamel_pool>(name + "/moodycamel", body);
    add_contender<Verb, tbb_enqueue>(name + "/tbb_enqueue", body);
    add_contender<Verb, tbb_node>(name + "/tbb_node", body);
    add_contender<Verb, asio_pool>(name + "/asio", body);
#ifdef TASKGATE_BENCH_FOLLY
    add_contender<Verb, folly_pool<false>>(name + "/folly", body);
    add_contender<Verb, folly_pool<true>>(name + "/folly_throttled", body);
#endif
#ifdef TASKGATE_BENCH_TASKFLOW
    add_contender<Verb, taskflow_pool>(name + "/taskflow", body);
#endif
}

/// `submit` and `spawn`, beside peers that return a `std::future` for each task.
template <class Body>
void compare_futures(const std::string& name, Body body, unbounded role = unbounded::peer) {
    add_gate_futures(name, body);
    add_peers<verb::submit>("future/" + name, body, role);
}

/// `post`, beside peers that return nothing.
template <class Body>
void compare_posts(const std::string& name, Body body, unbounded role = unbounded::peer) {
    add_gate_posts(name, body);
    add_peers<verb::post>("post/" + name, body, role);
}

template <class Body>
void compare_verbs(const std::string& name, Body body, unbounded role = unbounded::peer) {
    compare_futures(name, body, role);
    compare_posts(name, body, role);
}

}  // namespace bench
