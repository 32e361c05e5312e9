#include "client.hpp"

#include <algorithm>
#include <random>
#include <stdexcept>
#include <utility>
#include <vector>

#include <taskgate/redis.hpp>

namespace taskgate::redis::detail {

using namespace std::chrono_literals;
namespace platform = taskgate::detail::platform;

class client::gate_link final : public link {
public:
    gate_link(std::shared_ptr<client> owner, std::shared_ptr<member> entry) noexcept
        : client_{std::move(owner)}, member_{std::move(entry)} {}

    ~gate_link() override {
        if (!inherited()) client_->leave(*member_);
    }

    void expect_cost(std::uint64_t next, std::uint64_t total) noexcept override {
        next_cost_ = next;
        total_cost_ = total;
    }

    void want(std::size_t slots) noexcept override {
        change([&](account& own) { own.want(slots, next_cost_, total_cost_); });
    }

    std::size_t in_hand() noexcept override {
        if (inherited()) return 0;
        const lock held{client_->mutex_};
        drop_stale();
        return member_->slots.in_hand();
    }

    std::optional<token> take() noexcept override { return take_for(1); }

    std::optional<token> take_for(std::uint64_t cost) noexcept override {
        if (inherited()) return std::nullopt;
        const lock held{client_->mutex_};
        const bool had_one = member_->slots.in_hand() > 0;
        const auto slot = member_->slots.take(cost, drop_stale());
        if (had_one && !slot) send_news();
        return slot;
    }

    void give_back(token slot) noexcept override {
        if (inherited()) return;
        const lock held{client_->mutex_};
        member_->slots.give_back(slot, clock::now());
    }

    bool try_charge(std::uint64_t cost) noexcept override {
        bool charged = false;
        change([&](account& own) { charged = own.try_charge(cost, clock::now()); });
        return charged;
    }

    void correct_cost(token slot, std::uint64_t estimate, std::uint64_t actual) noexcept override {
        change([&](account& own) { own.correct_cost(slot, estimate, actual, clock::now()); });
    }

    void throttle(std::int64_t nanoseconds) noexcept override {
        // One absurd Retry-After must not stop a fleet for good.
        const auto span = std::clamp<clock::duration>(nanoseconds * 1ns, 0ns, 24h);
        change([&](account& own) { own.throttle(clock::now() + span); });
    }

private:
    /// In a forked child the slots are still the parent's, so the link does nothing there.
    [[nodiscard]] bool inherited() const noexcept { return client_->birthplace_.inherited(); }

    template <class Change>
    void change(Change apply) noexcept {
        if (inherited()) return;
        const lock held{client_->mutex_};
        const bool was_starved = member_->slots.starved();
        apply(member_->slots);
        send_news();
        if (client_->outage_ && member_->slots.starved() && !was_starved) client_->wake_watchdog();
    }

    /// Returns the time, which it reads only with a slot in hand.
    clock::time_point drop_stale() noexcept {
        if (member_->slots.in_hand() == 0) return {};
        const auto now = clock::now();
        // To the gate nothing has changed, so no `want` need follow.
        if (member_->slots.drop_stale(now)) send_news();
        return now;
    }

    void send_news() noexcept {
        if (member_->slots.claim_due(client_->size_) < client_->courier_alarm_) {
            client_->wake_courier();
        }
    }

    std::shared_ptr<client> client_;
    std::shared_ptr<member> member_;
    std::uint64_t next_cost_ = 1;
    std::uint64_t total_cost_ = 0;
};

client::client(limit_record limit, const timing& times)
    : times_{times},
      timeout_{std::clamp<std::chrono::microseconds>(limit.lease / 4, 250ms, 2s)},
      rate_{limit.rate},
      limit_{std::move(limit)},
      size_{limit_.size} {}

std::shared_ptr<client> client::join(limit_record limit, const timing& times) {
    auto joined = platform::share_until_fork(new client{std::move(limit), times});
    joined->start();
    return joined;
}

void client::start() {
    watchdog_ = platform::start_io_thread([this] { run_watchdog(); });
    courier_ = platform::start_io_thread([this] { run_courier(); });
    lock held{mutex_};
    progress_.wait(held, [this] { return contacted_; });
    if (outage_ && outage_->refused) std::rethrow_exception(outage_->cause);
}

client::~client() {
    {
        const lock held{mutex_};
        stopping_ = true;
        wake_courier();
        wake_watchdog();
        progress_.notify_all();
    }
    if (courier_.joinable()) courier_.join();
    if (watchdog_.joinable()) watchdog_.join();
}

std::unique_ptr<shared_limit::link> client::attach(listener& gate) {
    if (birthplace_.inherited()) {
        throw std::logic_error{"taskgate: this limit was made before a fork; make a new one"};
    }
    auto entry = std::make_shared<member>(member{account{times_.lease, times_.turn, rate_}, &gate});
    auto attached = std::make_unique<gate_link>(shared_from_this(), entry);
    const lock held{mutex_};
    members_.emplace(++last_member_, std::move(entry));
    return attached;
}

void client::leave(member& leaving) {
    lock held{mutex_};
    leaving.gate = nullptr;
    leaving.slots.close();
    wake_courier();
    progress_.wait(held, [&] { return leaving.calls_to_gate == 0; });
    // The process may be about to end, and others should not have to wait out its lease.
    progress_.wait_for(held, timeout_, [&] {
        return !leaving.slots.on_server(clock::now()) || (outage_ && outage_->cause);
    });
}

template <class Call>
void client::tell(lock& held, member& whom, Call call) {
    listener* const gate = whom.gate;
    if (gate == nullptr) return;
    ++whom.calls_to_gate;
    held.unlock();
    call(*gate);
    held.lock();
    --whom.calls_to_gate;
    if (whom.gate == nullptr) progress_.notify_all();
}

// The courier

void client::run_courier() {
    constexpr clock::duration first_backoff = 10ms;
    const auto last_backoff = std::min<clock::duration>(times_.lease / 8, 1s);
    std::minstd_rand jitter{std::random_device{}()};
    auto backoff = first_backoff;

    lock held{mutex_};
    while (!stopping_) {
        try {
            held.unlock();
            session server{limit_, timeout_};
            held.lock();
            serve(server, held);
            return;
        } catch (const std::exception& failure) {
            if (!held) held.lock();
            backoff = outage_ ? std::min(2 * backoff, last_backoff) : first_backoff;
            note_failure(dynamic_cast<const refused*>(&failure) != nullptr);
        }
        const auto pause = backoff * std::uniform_int_distribution{50, 100}(jitter) / 100;
        progress_.wait_for(held, pause, [this] { return stopping_; });
    }
}

void client::serve(session& server, lock& held) {
    // With no gate at work, an empty claim keeps the keys, and so the agreed size, from expiring.
    const auto heartbeat = times_.lease / 2;
    auto last_call = clock::now();
    while (!stopping_) {
        if (clock::now() >= last_call + heartbeat) {
            last_call = clock::now();
            held.unlock();
            server.update(0, {});
            held.lock();
        }
        size_ = limit_.size;
        for (const auto& [number, entry] : members_) {
            const auto now = clock::now();
            if (entry->slots.claim_due(size_) > now) continue;
            last_call = now;
            send_claim(server, held, number, *entry);
        }
        // Only now, or a server that accepts connections and fails claims would never be given up.
        outage_.reset();
        if (!std::exchange(contacted_, true)) progress_.notify_all();
        forget_departed();

        auto next_call = last_call + heartbeat;
        for (const auto& [number, entry] : members_) {
            next_call = std::min(next_call, entry->slots.claim_due(size_));
        }
        if (!stopping_) sleep(server, held, next_call);
    }
}

void client::send_claim(session& server, lock& held, std::uint64_t number, member& sender) {
    const claim request = sender.slots.make_claim(size_, clock::now());
    held.unlock();
    const verdict answer = server.update(number, request);
    held.lock();
    size_ = limit_.size;

    const bool arrived = sender.slots.settle(answer, clock::now());
    if (sender.slots.has_lost() || sender.slots.stop_time() < watchdog_alarm_) wake_watchdog();
    if (sender.gate == nullptr) progress_.notify_all();
    if (arrived) tell(held, sender, [](listener& gate) { gate.slots_arrived(); });
}

void client::sleep(session& server, lock& held, clock::time_point until) {
    const auto now = clock::now();
    const bool dozing = until > now;
    courier_alarm_ = dozing ? until : awake;
    held.unlock();
    const auto notices =
        server.wait(bell_.descriptor(),
                    dozing ? std::chrono::ceil<std::chrono::milliseconds>(until - now) : 0ms);
    held.lock();
    if (dozing && std::exchange(courier_alarm_, awake) == awake) bell_.silence();

    for (const notice& heard : notices) {
        const auto found = members_.find(heard.member);
        if (found != members_.end() && found->second->slots.accept(heard.slots, clock::now())) {
            tell(held, *found->second, [](listener& gate) { gate.slots_arrived(); });
        }
    }
}

/// Call it while the failure is being handled.
void client::note_failure(bool refused) {
    const bool was_connected = contacted_ && !outage_;
    if (!outage_) {
        outage_ = outage{.began = clock::now()};
        for (const auto& [number, entry] : members_) entry->told_of_outage = false;
    }
    outage_->refused = refused;
    if (refused || !was_connected) outage_->cause = std::current_exception();

    for (const auto& [number, entry] : members_) entry->slots.disconnect();
    forget_departed();
    courier_alarm_ = awake;
    bell_.silence();
    contacted_ = true;
    progress_.notify_all();
    wake_watchdog();
}

void client::forget_departed() {
    std::erase_if(members_, [now = clock::now()](const auto& numbered) {
        return numbered.second->gate == nullptr && !numbered.second->slots.on_server(now);
    });
}

void client::wake_courier() noexcept {
    if (std::exchange(courier_alarm_, awake) != awake) bell_.ring();
}

// The watchdog

void client::run_watchdog() {
    lock held{mutex_};
    while (!stopping_) {
        watchdog_called_ = false;
        const auto now = clock::now();
        // A copy, because the courier may erase members while a gate is being called.
        for (const auto& [number, entry] : std::map{members_}) watch(held, *entry, now);

        watchdog_alarm_ = clock::time_point::max();
        const auto set_alarm = [&](clock::time_point deadline) {
            if (deadline > now) watchdog_alarm_ = std::min(watchdog_alarm_, deadline);
        };
        set_alarm(give_up_time());
        for (const auto& [number, entry] : members_) set_alarm(entry->slots.stop_time());
        watchdog_wake_.wait_for(held, watchdog_alarm_ - clock::now(),
                                [this] { return watchdog_called_; });
    }
}

void client::watch(lock& held, member& watched, clock::time_point now) {
    for (const token slot : watched.slots.collect_lost(now)) {
        // A rate counts only starts, so a task that goes on running does no harm.
        if (size_ == no_concurrency) break;
        tell(held, watched, [slot](listener& gate) { gate.slot_lost(slot); });
    }
    const std::exception_ptr cause = outage_ ? outage_->cause : nullptr;
    if (!cause) return;
    if (!std::exchange(watched.told_of_outage, true)) {
        tell(held, watched, [&](listener& gate) { gate.report(cause); });
    }
    if (now >= give_up_time() && watched.slots.starved()) {
        watched.slots.withdraw_charge();
        tell(held, watched, [&](listener& gate) { gate.fail_waiting(cause); });
    }
}

clock::time_point client::give_up_time() const noexcept {
    if (!outage_) return clock::time_point::max();
    return outage_->refused ? outage_->began : outage_->began + times_.give_up_after;
}

void client::wake_watchdog() noexcept {
    watchdog_called_ = true;
    watchdog_wake_.notify_all();
}

}  // namespace taskgate::redis::detail
