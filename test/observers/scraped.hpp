#pragma once

#include <map>
#include <memory>
#include <string>

#include <taskgate/observers.hpp>

#include "../support.hpp"
#include "prometheus_text.hpp"

namespace gauges_test {

using reasons = std::map<std::string, double>;

/// Metrics, and what a scrape of them says.
struct scraped {
    [[nodiscard]] double gauge(const std::string& series, const std::string& name = "") const {
        return sample(metrics->prometheus(), series + "{gate=\"" + name + "\"}");
    }

    /// The reasons for which anything waits.
    [[nodiscard]] reasons pending(const std::string& name = "") const {
        const std::string text = metrics->prometheus();
        const std::string series = "pending_by_reason{gate=\"" + name + "\",reason=\"";
        reasons found;
        taskgate::gate_snapshot::pending_counts{}.for_each([&](const char* reason, std::size_t) {
            const double count = sample(text, series + reason + "\"}");
            if (count != 0) found[reason] = count;
        });
        return found;
    }

    std::shared_ptr<taskgate::metrics> metrics = std::make_shared<taskgate::metrics>();
};

}  // namespace gauges_test
