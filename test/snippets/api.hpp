#pragma once

// The names that docs/api.md makes up.

#include <cstddef>
#include <string>
#include <vector>

#include <taskgate/gate.hpp>

struct Page {};
struct Row {};
struct File {
    std::size_t size;
};

extern taskgate::gate limit;
extern std::string url;
extern std::vector<std::string> urls;
extern std::vector<std::string> lines;
extern std::vector<File> files;

Page fetch(const std::string& address);
Row parse(const std::string& line);
void write(const Row& row);
void compress(const File& file);
void put_part(int part);
void log_request(int id);
