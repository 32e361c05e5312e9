#pragma once

// The names that docs/migrating.md makes up.

#include <future>
#include <semaphore>
#include <string>

struct Page {};

extern std::string url;

Page fetch(const std::string& address);
