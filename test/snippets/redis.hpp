#pragma once

#include <cstdint>
#include <string>

#include <taskgate/redis.hpp>

struct Order {};
void charge(const Order& paid);
void write_report(std::uint64_t fencing_token);

extern Order order;
extern std::string url;
