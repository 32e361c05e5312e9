#pragma once

// The input of the walking job, and what is done with each file.

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <functional>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "../../examples/shared_limit/processes.hpp"
#include "../harness.hpp"

namespace bench {

/// The sum of the hashes of files, to which any thread may add.
class file_digest {
public:
    static constexpr std::size_t largest_file = 4096;

    void add_file(const std::string& path) {
        std::array<char, largest_file> content;
        std::ifstream file{path, std::ios::binary};
        file.read(content.data(), content.size());
        add({content.data(), static_cast<std::size_t>(file.gcount())});
    }
    void add(std::string_view content) {
        // Is read only after the tasks have been awaited, so it orders nothing.
        sum_.fetch_add(std::hash<std::string_view>{}(content), std::memory_order_relaxed);
    }
    bool operator==(const file_digest& other) const { return sum_ == other.sum_; }

private:
    std::atomic<std::uint64_t> sum_ = 0;
};

/// A random tree with a folder for every 20 files. Older folders are fuller, as in a real tree.
class small_files {
public:
    explicit small_files(std::size_t count) {
        std::mt19937_64 random{2};  // NOLINT(bugprone-random-generator-seed): reproducible
        std::string noise(2 * file_digest::largest_file, '\0');
        std::ranges::generate(noise, [&] { return static_cast<char>(random()); });
        std::vector<std::string> folders{root()};
        for (std::size_t n = 0; n < count; ++n) {
            const std::string path = folders[random() % folders.size()] + "/" + std::to_string(n);
            if (n % 20 == 0) std::filesystem::create_directory(folders.emplace_back(path + ".d"));
            const std::size_t first = random() % file_digest::largest_file;
            const std::string content = noise.substr(first, random() % file_digest::largest_file);
            require((std::ofstream{path, std::ios::binary} << content << std::flush).good(),
                    "the files can be written");
            expected_.add(content);
        }
    }

    [[nodiscard]] std::string root() const { return folder_ / "."; }
    [[nodiscard]] const file_digest& expected() const { return expected_; }

private:
    local::scratch_directory folder_;
    file_digest expected_;
};

}  // namespace bench
