// Sends requests to a slow service within its limits, retries failures, and keeps the answers in
// the order of the requests. oneTBB is left out: it is no faster, and takes twice the CPU time.

#include <array>
#include <future>
#include <numeric>

#include <asio/post.hpp>
#include <asio/thread_pool.hpp>
#include <asio/use_future.hpp>
#include <taskgate/gate.hpp>

#include "jobs.hpp"
#include "slow_service.hpp"

namespace bench {
namespace {

using terms = service_terms;
using requests = std::vector<std::size_t>;
using answers = std::vector<std::uint64_t>;

// user code: client/taskgate.map
answers with_gate(slow_service& service, const requests& all) {
    const taskgate::gate limit{
        {.concurrency = terms::at_once, .rate = {.starts = terms::starts, .per = terms::per}}};
    return limit.with({.retry = {.attempts = terms::attempts, .backoff = terms::backoff}})
        .map(all, [&](std::size_t request) { return service.call(request); });
}
// end of user code

// user code: client/asio client/threads
class rate_limiter {
public:
    void wait_for_turn() {
        std::unique_lock lock{mutex_};
        clock::time_point& oldest = starts_[turns_++ % starts_.size()];
        const clock::time_point turn = oldest = std::max(clock::now(), oldest + terms::per);
        lock.unlock();
        std::this_thread::sleep_until(turn);
    }

private:
    std::mutex mutex_;
    std::array<clock::time_point, terms::starts> starts_{};
    std::size_t turns_ = 0;
};

std::uint64_t call_with_retries(slow_service& service, rate_limiter& rate, std::size_t request) {
    for (int attempt = 1;; ++attempt) {
        rate.wait_for_turn();
        try {
            return service.call(request);
        } catch (const unavailable&) {
            if (attempt == terms::attempts) throw;
        }
        std::this_thread::sleep_for(terms::backoff * (1 << (attempt - 1)));
    }
}
// end of user code

// user code: client/asio
answers with_pool(slow_service& service, const requests& all) {
    rate_limiter rate;
    asio::thread_pool pool{terms::at_once};
    std::vector<std::future<std::uint64_t>> futures;
    for (const std::size_t request : all) {
        futures.push_back(asio::post(pool, asio::use_future([&, request] {
                                         return call_with_retries(service, rate, request);
                                     })));
    }
    answers replies;
    for (auto& future : futures) replies.push_back(future.get());
    return replies;
}
// end of user code

// user code: client/threads
answers with_threads(slow_service& service, const requests& all) {
    rate_limiter rate;
    answers replies(all.size());
    std::atomic<std::size_t> next = 0;
    const auto work = [&] {
        for (std::size_t i = next++; i < all.size(); i = next++) {
            replies[i] = call_with_retries(service, rate, all[i]);
        }
    };
    std::array<std::future<void>, terms::at_once> threads;
    for (auto& thread : threads) thread = std::async(std::launch::async, work);
    for (auto& thread : threads) thread.get();
    return replies;
}
// end of user code

void add_client(const std::string& contender, answers (*job)(slow_service&, const requests&)) {
    add("client/" + contender, [=](State& state) {
        requests all(640);
        std::iota(all.begin(), all.end(), 0);
        slow_service service{all.size()};
        answers replies;
        measure_job(state, [&] { replies = job(service, all); });
        require(std::ranges::equal(replies, all, {}, {}, slow_service::answer_to),
                "every request has its answer, in order");
        require(service.terms_were_kept(), "the client kept to the service's limits");
    });
}

}  // namespace

void add_client_job() {
    add_client("taskgate.map", with_gate);
    add_client("asio", with_pool);
    add_client("threads", with_threads);
}

}  // namespace bench
