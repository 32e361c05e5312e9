// The verbs for ranges: on tiny items beside a future for each, on CPU items beside parallel_for.

#include <oneapi/tbb/parallel_for.h>
#include <taskgate/get_all.hpp>

#include "numbers.hpp"
#include "peers.hpp"

namespace bench {
namespace {

// Each way turns the items into a vector of their results.

constexpr auto by_map = [](const taskgate::gate& limit, const numbers& items, auto work) {
    return limit.map(items, work);
};

constexpr auto by_map_settled = [](const taskgate::gate& limit, const numbers& items, auto work) {
    auto futures = limit.map_settled(items, work);
    return taskgate::get_all(futures);
};

constexpr auto by_for_each = [](const taskgate::gate& limit, const numbers& items, auto work) {
    numbers results(items.size());
    limit.for_each(items, [&](std::uint64_t item) { results[item - 1] = work(item); });
    return results;
};

constexpr auto by_parallel_for = [](const taskgate::gate&, const numbers& items, auto work) {
    numbers results(items.size());
    tbb::parallel_for(std::size_t{0}, items.size(),
                      [&](std::size_t i) { results[i] = work(items[i]); });
    return results;
};

/// `measure` takes the state and the batch.
void add_way(const std::string& name, std::size_t concurrency, auto way, auto work, auto measure) {
    add(name, [=](State& state) {
        const taskgate::gate limit{concurrency};
        numbers items;
        measure(state, [&](std::size_t count) {
            if (items.empty()) items = count_to(count);  // in the warm-up
            require(way(limit, items, work) == items, "the results are in input order");
        });
    });
}

void add_tiny(std::size_t limit, std::size_t items) {
    const std::string name = "tiny/" + param("limit", limit) + "/" + param("items", items);
    const auto measure = [=](State& state, auto batch) { measure_speed(state, items, batch); };
    add_way(name + "/taskgate.map", limit, by_map, trivial{}, measure);
    add_way(name + "/taskgate.for_each", limit, by_for_each, trivial{}, measure);
    add_way(name + "/taskgate.map_settled", limit, by_map_settled, trivial{}, measure);
    add_way(name + "/reference.parallel_for", limit, by_parallel_for, trivial{}, measure);
    add_peers<verb::submit>(name, batches_of(limit, items));
}

void add_computing(std::size_t micros) {
    const std::string name = param("cpu_us", micros);
    const auto measure = [=](State& state, auto batch) { measure_computing(state, micros, batch); };
    add_way(name + "/taskgate.map", cores(), by_map, computing{micros}, measure);
    add_way(name + "/taskgate.for_each", cores(), by_for_each, computing{micros}, measure);
    add_way(name + "/parallel_for", cores(), by_parallel_for, computing{micros}, measure);
}

}  // namespace

void add_cases() {
    for (const std::size_t limit : {1U, 8U, 64U}) add_tiny(limit, 50'000);
    add_tiny(8, 16);
    for (const std::size_t micros : {1U, 10U, 100U, 1000U}) add_computing(micros);
}

}  // namespace bench
