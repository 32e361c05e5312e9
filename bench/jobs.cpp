// Whole jobs, each written as an expert would on taskgate and on its best peers.
//
// The report counts the lines of code between `// user code: <case>/<contender>` and
// `// end of user code`. What all contenders of a job share, such as its parser, is not counted.

#include "jobs/jobs.hpp"

#include <fstream>

namespace bench {

void measure_job(State& state, const std::function<void()>& job) {
    // Making the input has set a peak of its own.
    require((std::ofstream{"/proc/self/clear_refs"} << "5" << std::flush).good(),
            "the peak of memory can be reset");
    const double before = resident_bytes();
    seconds cpu{};
    const seconds time = time_once(state, [&] { cpu = cpu_time_of(job); });
    state.counters["wall_ms"] = time / 1ms;
    state.counters["cpu_ms"] = cpu / 1ms;
    state.counters["peak_mib"] = (peak_bytes() - before) / mebibyte;
}

void add_cases() {
    add_parse_job();
    add_walk_job();
    add_client_job();
}

}  // namespace bench
