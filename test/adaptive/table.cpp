// Prints the simulated results that docs/adaptive.md draws on. The controller was tuned on the
// reference service, and on none of these seeds.
//
// Throughput is set against the best fixed limit: the one with the most successes that meets the
// latency target, chosen afresh for each scene. Up to 11 are tried, from a client's share of the
// capacity to twice that, and 5 for the random services. The second table counts the services on
// which both targets were met. "Of a share" is the least served client against an equal part.

#include <algorithm>
#include <array>
#include <cstdio>
#include <vector>

#include "simulation.hpp"

namespace {

using namespace simulation;

constexpr unsigned first_seed = 1001;
constexpr unsigned runs = 20;

/// One controller's runs of one scene.
struct score {
    double mean_throughput = 0;
    double mean_latency = 0;
    double worst_throughput = never;
    double worst_latency = 0;
    double smallest_share = 1;
    int on_target = 0;

    void add(const outcome& seen, double best_successes) {
        const double throughput = seen.successes / best_successes;
        mean_throughput += throughput / runs;
        mean_latency += seen.latency / runs;
        worst_throughput = std::min(worst_throughput, throughput);
        worst_latency = std::max(worst_latency, seen.latency);
        smallest_share = std::min(smallest_share, seen.smallest_share);
        on_target += throughput >= least_throughput && seen.latency <= most_latency;
    }
};

struct row {
    scene shown;
    std::array<score, 4> scores;
};

template <class ServiceForSeed>
std::vector<row> compare(ServiceForSeed service_for, int fixed_limits) {
    std::vector<row> rows;
    for (unsigned seed = first_seed; seed < first_seed + runs; ++seed) {
        std::vector<scene> scenes = main_scenes(service_for(seed));
        for (const scene& hard : hard_scenes(service_for(seed))) scenes.push_back(hard);
        rows.resize(scenes.size());
        for (std::size_t i = 0; i < scenes.size(); ++i) {
            auto& [shown, scores] = rows[i];
            shown = scenes[i];
            const double best = best_fixed_successes(shown, seed, fixed_limits);
            scores[0].add(simulate(shown, adaptive_limit{ceiling}, seed), best);
            scores[1].add(simulate(shown, each_round_trip<aimd>{}, seed), best);
            scores[2].add(simulate(shown, each_round_trip<vegas>{}, seed), best);
            scores[3].add(simulate(shown, each_round_trip<gradient2>{}, seed), best);
        }
    }
    return rows;
}

void print_reference_service() {
    std::puts("| Scene | taskgate | AIMD | Vegas | Gradient2 |\n|---|---|---|---|---|");
    for (const auto& [shown, scores] : compare([](unsigned) { return reference_service; }, 10)) {
        std::printf("| %s |", shown.name.c_str());
        for (const score& each : scores) {
            const bool met =
                each.mean_throughput >= least_throughput && each.mean_latency <= most_latency;
            std::printf(met ? " **%.0f%%, %.1f×** |" : " %.0f%%, %.1f× |",
                        100 * each.mean_throughput, each.mean_latency);
        }
        std::puts("");
    }
}

void print_random_services() {
    std::puts(
        "| Scene | taskgate | AIMD | Vegas | Gradient2 | taskgate's worst "
        "|\n|---|---|---|---|---|---|");
    for (const auto& [shown, scores] : compare(random_service, 4)) {
        std::printf("| %s |", shown.name.c_str());
        for (const score& each : scores) std::printf(" %d |", each.on_target);
        const score& ours = scores[0];
        std::printf(" %.0f%%, %.1f×", 100 * ours.worst_throughput, ours.worst_latency);
        if (shown.clients > 1) std::printf(", %.2f of a share", ours.smallest_share);
        std::puts(" |");
    }
}

}  // namespace

int main() {
    print_reference_service();
    std::puts("");
    print_random_services();
}
