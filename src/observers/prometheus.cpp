#include "prometheus.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "text.hpp"

namespace taskgate::detail {
namespace {

class exposition {
public:
    explicit exposition(const series_by_name& gates) : gates_{gates} {}

    /// `samples(labels, series)` adds one gate's part of the family.
    template <class Samples>
    void family(const std::string& name, const char* type, const char* help, Samples samples) {
        name_ = "taskgate_" + name;
        text += "# HELP " + name_ + ' ' + help + "\n# TYPE " + name_ + ' ' + type + '\n';
        for (const auto& [gate, its_series] : gates_) samples("gate=" + gate, its_series);
    }

    template <class Member>
    void count(const std::string& name, const char* type, const char* help, Member member) {
        family(name, type, help, [&](const std::string& labels, const series& gate) {
            sample("", labels, std::to_string(std::invoke(member, gate)));
        });
    }

    void times(const std::string& name, const char* help, histogram tally::* member) {
        family(name, "histogram", help, [&](const std::string& labels, const tally& gate) {
            const histogram& spans = gate.*member;
            std::uint64_t so_far = 0;
            for (const histogram::bucket& each : spans.buckets) {
                const double up_to = each.up_to.count();
                const std::string le = std::isinf(up_to) ? "+Inf" : shortest(up_to);
                so_far += each.count;
                sample("_bucket", with(labels, "le", le), std::to_string(so_far));
            }
            sample("_sum", labels, shortest(spans.sum.count()));
            sample("_count", labels, std::to_string(spans.count));
        });
    }

    void sample(const char* suffix, const std::string& labels, const std::string& value) {
        text += name_ + suffix + '{' + labels + "} " + value + '\n';
    }

    static std::string with(const std::string& labels, const char* label,
                            const std::string& value) {
        return labels + ',' + label + '=' + literal(value);
    }

    std::string text;

private:
    const series_by_name& gates_;
    std::string name_;
};

}  // namespace

void series::add_snapshot(const gate_snapshot& gate) {
    limit += std::min<std::uint64_t>(gate.concurrency, bound::none - limit);  // saturates
    for (const gate_snapshot::holder& each : gate.holders) {
        if (!each.borrows_slot) ++slots_used;
        if (each.is_permit && !each.is_of_child) ++permits;
    }
    gate.own_pending.for_each(
        [&](const char* reason, std::size_t count) { by_reason[reason] += count; });
}

std::string prometheus_text(const series_by_name& gates) {
    exposition out{gates};
    out.count("tasks_submitted_total", "counter", "Tasks accepted.", &tally::submitted);
    out.family("tasks_settled_total", "counter", "Tasks that have ended, by outcome.",
               [&](const std::string& labels, const tally& gate) {
                   for (const outcome result : outcomes) {
                       out.sample("", exposition::with(labels, "outcome", name_of(result)),
                                  std::to_string(gate.settled[static_cast<std::size_t>(result)]));
                   }
               });
    out.count("retries_total", "counter", "Failed attempts sent to try again.", &tally::retries);
    out.count("tasks_active", "gauge", "Tasks that run.", &tally::active);
    out.count("tasks_pending", "gauge", "Tasks that wait to start or to retry.", &tally::pending);
    out.family("pending_by_reason", "gauge", "Tasks and requests for permits that wait, by reason.",
               [&](const std::string& labels, const series& gate) {
                   for (const auto& [reason, count] : gate.by_reason) {
                       out.sample("", exposition::with(labels, "reason", reason),
                                  std::to_string(count));
                   }
               });
    out.count("permits_held", "gauge", "Permits that are held.", &series::permits);
    out.count("slots_used", "gauge", "Slots that tasks and permits hold, child gates' included.",
              &series::slots_used);
    out.family("concurrency_limit", "gauge", "The current limit on slots.",
               [&](const std::string& labels, const series& gate) {
                   out.sample("", labels,
                              gate.limit == bound::none ? "+Inf" : std::to_string(gate.limit));
               });
    out.times("wait_seconds", "How long attempts waited for their start.", &tally::wait);
    out.times("run_seconds", "How long attempts ran.", &tally::run);
    return std::move(out.text);
}

}  // namespace taskgate::detail
