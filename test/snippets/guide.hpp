#pragma once

// The names that docs/guide.md makes up.

#include <cstddef>
#include <string>
#include <vector>

#include <taskgate/gate.hpp>

struct Page {
    std::vector<std::string> links;
};
struct File {
    std::size_t size;
};

extern taskgate::gate limit;
extern std::string url;
extern std::vector<std::string> urls;
extern std::vector<File> files;

Page fetch(const std::string& address);
void save(const Page& page);
std::string host_of(const std::string& address);
bool search_a_little();
void compress(const File& file);
