#include <algorithm>
#include <limits>
#include <stdexcept>

#include <taskgate/observers.hpp>

#include "gate_names.hpp"
#include "open_gates.hpp"
#include "prometheus.hpp"
#include "sharded.hpp"
#include "tally.hpp"
#include "text.hpp"

namespace taskgate {
namespace {

using namespace std::chrono_literals;
using detail::series, detail::series_by_name, detail::tally;
using std::chrono::nanoseconds;

/// Finds buckets by whole nanoseconds, so that a span equal to a bound is never rounded past it.
class bucket_ranges {
public:
    explicit bucket_ranges(const std::vector<duration>& bounds) {
        for (const duration each : bounds) {
            const nanoseconds up_to{each.nanoseconds()};
            if (up_to <= (bounds_.empty() ? 0ns : bounds_.back()) || up_to == nanoseconds::max()) {
                throw std::invalid_argument{
                    "taskgate: bucket_bounds must be positive, finite and ascending"};
            }
            bounds_.push_back(up_to);
        }
    }

    [[nodiscard]] histogram blank() const {
        histogram times;
        for (const nanoseconds up_to : bounds_) times.buckets.push_back({.up_to = up_to});
        times.buckets.push_back({.up_to = 1.0s * std::numeric_limits<double>::infinity()});
        return times;
    }

    void record(histogram& times, nanoseconds span) const {
        const auto fit = std::lower_bound(bounds_.begin(), bounds_.end(), span);
        ++times.buckets[static_cast<std::size_t>(fit - bounds_.begin())].count;
        ++times.count;
        times.sum += span;
    }

private:
    std::vector<nanoseconds> bounds_;
};

}  // namespace

struct metrics::state {
    explicit state(const std::vector<duration>& bounds) : ranges{bounds} {}

    template <class Change>
    void update(std::string_view name, Change change) {
        const std::size_t gate = names.number_of(name);
        shards.update([&](std::vector<tally>& gates) {
            while (gates.size() <= gate) gates.emplace_back(ranges.blank());
            change(gates[gate]);
        });
    }

    series& series_of(std::size_t gate, series_by_name& all) const {
        return all.try_emplace(detail::literal(names[gate]), ranges.blank()).first->second;
    }

    series_by_name by_gate() {
        std::vector<tally> sums;
        shards.visit_all([&](const std::vector<tally>& gates) {
            while (sums.size() < gates.size()) sums.emplace_back(ranges.blank());
            for (std::size_t gate = 0; gate < gates.size(); ++gate) sums[gate] += gates[gate];
        });
        series_by_name named;
        for (std::size_t gate = 0; gate < sums.size(); ++gate) {
            series_of(gate, named) += sums[gate];
        }
        return named;
    }

    tally total() {
        tally sum{ranges.blank()};
        for (const auto& [name, gate] : by_gate()) sum += gate;
        return sum;
    }

    detail::sharded<std::vector<tally>> shards;
    bucket_ranges ranges;
    detail::gate_names names;
    detail::open_gates open;
};

metrics::metrics()
    : metrics{{10us, 100us, 1ms, 2500us, 5ms, 10ms, 25ms, 50ms, 100ms, 250ms, 500ms, 1s, 2500ms, 5s,
               10s, 30s, 1min, 5min}} {}

metrics::metrics(const std::vector<duration>& bucket_bounds)
    : state_{std::make_unique<state>(bucket_bounds)} {}

metrics::~metrics() = default;

histogram metrics::wait_times() const { return state_->total().wait; }
histogram metrics::run_times() const { return state_->total().run; }

std::string metrics::prometheus() const {
    series_by_name gates = state_->by_gate();
    state_->open.for_each_snapshot([&](const gate_snapshot& gate) {
        state_->series_of(state_->names.number_of(gate.name), gates).add_snapshot(gate);
    });

    return detail::prometheus_text(gates);
}

void metrics::on_open(const observed_gate& gate) {
    state_->update(gate.name(), [](tally& /*blank*/) {});  // so that its series outlast it
    state_->open.add(gate);
}

void metrics::on_close(const observed_gate& gate) { state_->open.remove(gate); }

void metrics::on_queued(const task_event& task) {
    state_->update(task.gate, [](tally& gate) { ++gate.submitted; });
}

void metrics::on_start(const task_event& task) {
    state_->update(task.gate, [&](tally& gate) {
        state_->ranges.record(gate.wait, task.started - task.queued);
    });
}

void metrics::on_retry(const task_event& task) {
    state_->update(task.gate, [&](tally& gate) {
        state_->ranges.record(gate.run, task.ended - task.started);
        ++gate.retries;
    });
}

void metrics::on_end(const task_event& task, outcome result) {
    state_->update(task.gate, [&](tally& gate) {
        if (task.attempt > 0) state_->ranges.record(gate.run, task.ended - task.started);
        ++gate.settled[static_cast<std::size_t>(result)];
    });
}

}  // namespace taskgate
