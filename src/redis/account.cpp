#include "account.hpp"

#include <algorithm>

namespace taskgate::redis::detail {
namespace {

/// Bounds the work of one script call. A gate that needs more asks again as it is served.
constexpr std::uint64_t most_places_in_queue = 256;
/// What a lost notice costs at most.
constexpr clock::duration longest_silence = std::chrono::milliseconds{500};
/// While the rate blocks the queue, a free slot helps nobody, so ends of tasks are told together.
constexpr clock::duration longest_quiet = std::chrono::milliseconds{50};

constexpr clock::time_point at_once = clock::time_point::min();

}  // namespace

account::account(clock::duration lease, clock::duration turn,
                 const std::optional<fleet_rate>& rate) noexcept
    : lease_{lease}, turn_{turn} {
    if (rate) quota_.emplace(*rate, turn);
}

void account::want(std::size_t slots, std::uint64_t next_cost, std::uint64_t total_cost) noexcept {
    wanted_ = slots;
    if (hand_.size() > slots) hand_.resize(slots);
    // A gate also wants none for a moment while the thread that was turned down leaves.
    if (slots == 0 && running_.empty() && !turned_down_) starts_in_a_row_ = 0;
    if (slots > 0) turned_down_ = false;
    if (quota_) quota_->expect(next_cost, total_cost, slots);
    drop_unpaid();
}

bool account::may_start(clock::time_point now) const noexcept {
    return now < renewed_ + lease_ / 2 && now >= held_off_until_;
}

bool account::drop_stale(clock::time_point now) noexcept {
    if (next_token_ < tokens_end_ && may_start(now)) return false;
    hand_.clear();
    return true;
}

std::optional<account::token> account::take(std::uint64_t cost, clock::time_point now) {
    if (!hand_.empty() && quota_ && !quota_->pays(cost)) {
        quota_->note_shortage(now);
        want(std::max<std::size_t>(wanted_, 1), cost);
    }
    turned_down_ = hand_.empty();
    if (turned_down_) return std::nullopt;
    running_.push_back({.name = next_token_, .turn_ends = hand_.back()});
    if (quota_) running_.back().start = quota_->spend(cost, now);
    hand_.pop_back();
    if (wanted_ > 0) --wanted_;
    ++starts_in_a_row_;
    return next_token_++;
}

std::vector<account::running_slot>::iterator account::find_running(token slot) noexcept {
    const auto found = std::ranges::lower_bound(running_, slot, {}, &running_slot::name);
    return found != running_.end() && found->name == slot ? found : running_.end();
}

void account::give_back(token slot, clock::time_point now) {
    const auto found = find_running(slot);
    if (found == running_.end()) return;
    if (now < found->turn_ends && starts_in_a_row_ >= starts_before_turns) {
        if (quota_ && quota_->covers() <= hand_.size()) {
            quota_->note_shortage(now);
        } else {
            hand_.push_back(found->turn_ends);
        }
    }
    running_.erase(found);
}

// Without a rate, awaited work needs nothing from the server, and goes on in an outage.
bool account::may_charge(std::uint64_t cost, clock::time_point now) const noexcept {
    return quota_ ? may_start(now) && quota_->pays(cost) : now >= held_off_until_;
}

bool account::try_charge(std::uint64_t cost, clock::time_point now) {
    if (may_charge(cost, now)) {
        if (quota_) quota_->spend(cost, now);
        drop_unpaid();
        return true;
    }
    if (!charge_ || cost > *charge_) {
        charge_ = cost;
        urgent_ = true;
        if (quota_) quota_->note_shortage(now);
    }
    return false;
}

void account::correct_cost(token slot, std::uint64_t estimate, std::uint64_t actual,
                           clock::time_point now) {
    const auto found = find_running(slot);
    if (!quota_) return;
    quota_->correct(found == running_.end() ? nullptr : found->start, estimate, actual, now);
    drop_unpaid();
}

void account::throttle(clock::time_point until) noexcept {
    if (until <= throttle_ends_) return;
    throttle_ends_ = until;
    urgent_ = true;
    hold_off(until);
}

void account::withdraw_charge() noexcept {
    if (charge_) urgent_ = true;
    charge_.reset();
}

void account::close() noexcept {
    running_.clear();
    want(0);
    end_turns();
    withdraw_charge();
}

// Never more than the gate could hold at once, so a backlog stands in the queue for one round only.
std::uint64_t account::missing(std::uint64_t size) const noexcept {
    if (!lacks_slots() || kept() >= size) return 0;
    return std::min<std::uint64_t>({wanted_ - hand_.size(), size - kept(), most_places_in_queue});
}

quota::use account::use_of_quota() const noexcept {
    if (!hand_.empty()) return quota::use::slots_in_hand;
    return running_.empty() ? quota::use::none : quota::use::running_tasks;
}

clock::time_point account::next_poll() const noexcept {
    // Under a slow rate most calls only keep a place in line, and no task depends on those.
    const bool only_waits = held_ == 0 && blocked_until_ > renewed_ + longest_silence;
    const auto renewal = renewed_ + lease_ / (only_waits ? 3 : 4);
    if (!starved()) return held_ > 0 ? renewal : clock::time_point::max();
    return std::min({renewal, std::max(renewed_, blocked_until_) + longest_silence, look_again_});
}

clock::time_point account::claim_due(std::uint64_t size) const noexcept {
    if (unsure_ || urgent_) return at_once;
    const bool in_line = lacks_slots() && queued_ > 0;
    auto due = next_poll();
    if (kept() != held_ || missing(size) != queued_) {
        due = in_line ? std::min(due, quiet_until_) : at_once;
    }
    if (!quota_) return due;
    if (in_line && hand_.empty() && quota_->price_changed()) return at_once;
    return std::min(due, quota_->claim_due(use_of_quota()));
}

claim account::make_claim(std::uint64_t size, clock::time_point now) {
    claim request{.sequence = ++sequence_, .kept = kept(), .released = held_ - kept()};
    held_ = kept();
    queued_ = missing(size);
    request.wanted = held_ + queued_;
    if (now < throttle_ends_) {
        request.throttle = std::chrono::ceil<std::chrono::milliseconds>(throttle_ends_ - now);
    }
    if (quota_) request.quota = quota_->make_claim(use_of_quota(), charge_, now);
    unsure_ = true;
    urgent_ = false;
    claimed_ = now;
    return request;
}

bool account::settle(const verdict& answer, clock::time_point now) {
    if (answer.lapsed || now >= stop_time()) lose_all();
    unsure_ = false;
    renewed_ = claimed_;
    look_again_ = now + answer.look_again;
    if (quota_) quota_->settle(answer.server_time);
    return accept(answer.slots, now);
}

bool account::accept(const grant& news, clock::time_point now) {
    if (news.throttled > clock::duration::zero()) hold_off(now + news.throttled);
    // A grant made before the latest claim is part of the reply to that claim.
    if (unsure_ || news.sequence != sequence_) return false;

    if (news.alarm > clock::duration::zero()) look_again_ = std::min(look_again_, now + news.alarm);
    if (now < held_off_until_) look_again_ = std::min(look_again_, held_off_until_);
    blocked_until_ = now + news.blocked;
    quiet_until_ = std::min(blocked_until_, now + longest_quiet);
    if (quota_) quota_->accept(news.quota, now);
    // A saturated rate may serve each gate only once a window. One that had yet to earn its turns
    // would get a single start for each batch of the others.
    if (quota_ && lacks_slots() && now < blocked_until_) starts_in_a_row_ = starts_before_turns;

    const bool slots_arrived = accept_slots(news, now);
    return release_borrower(now) || slots_arrived;
}

bool account::accept_slots(const grant& news, clock::time_point now) {
    if (news.held <= held_) return false;
    // The next task has become dearer, or the script of 0.1 made the grant. Taken as unheard, the
    // slots keep their place while the next claim asks for their quota.
    if (quota_ && lacks_slots() && quota_->covers() <= hand_.size()) {
        unsure_ = true;
        return false;
    }
    const std::uint64_t added = std::min(news.held - held_, queued_);
    held_ += added;
    queued_ -= added;
    // Tokens left from an older block may be smaller than those of the slots' last holders.
    next_token_ = news.block * tokens_per_block;
    tokens_end_ = next_token_ + tokens_per_block;
    if (!lacks_slots()) return false;
    hand_.resize(std::min<std::size_t>(hand_.size() + added, wanted_), now + turn_);
    drop_unpaid();
    return true;
}

bool account::release_borrower(clock::time_point now) noexcept {
    if (!charge_ || !may_charge(*charge_, now)) return false;
    charge_.reset();
    if (quota_) quota_->keep_for_borrower(now);
    return true;
}

void account::disconnect() noexcept {
    end_turns();
    if (quota_) quota_->disconnect();
    if (held_ + queued_ > 0 || charge_) unsure_ = true;
}

clock::time_point account::stop_time() const noexcept { return renewed_ + lease_ / 4 * 3; }

bool account::has_lost() const noexcept {
    return std::ranges::find(running_, standing::lost, &running_slot::state) != running_.end();
}

std::vector<account::token> account::collect_lost(clock::time_point now) {
    if (now >= stop_time()) lose_all();
    std::vector<token> lost;
    for (running_slot& slot : running_) {
        if (slot.state != standing::lost) continue;
        slot.state = standing::told;
        lost.push_back(slot.name);
    }
    return lost;
}

bool account::on_server(clock::time_point now) const noexcept {
    if (now < throttle_ends_ && (urgent_ || unsure_)) return true;
    if (quota_ && quota_->is_open()) return true;
    return (unsure_ || urgent_ || held_ + queued_ > 0) && now < claimed_ + lease_;
}

void account::drop_unpaid() noexcept {
    if (quota_ && hand_.size() > quota_->covers()) hand_.resize(quota_->covers());
}

void account::hold_off(clock::time_point until) noexcept {
    held_off_until_ = std::max(held_off_until_, until);
    end_turns();
}

void account::end_turns() noexcept {
    hand_.clear();
    if (quota_) quota_->discard();
    for (running_slot& slot : running_) slot.turn_ends = clock::time_point::min();
}

// A lost slot still counts as kept while its task runs, so the server counts it again when it can.
void account::lose_all() noexcept {
    end_turns();
    for (running_slot& slot : running_) slot.state = std::max(slot.state, standing::lost);
}

}  // namespace taskgate::redis::detail
