#pragma once

#include <functional>

#include "../harness.hpp"

namespace bench {

/// Runs `job` once, cold, and reports its real time, its CPU time and the memory that it added.
void measure_job(State& state, const std::function<void()>& job);

void add_parse_job();
void add_walk_job();
void add_client_job();

}  // namespace bench
