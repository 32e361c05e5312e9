#pragma once

// The input of the parsing job, and its parser.

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <fstream>
#include <functional>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "../../examples/shared_limit/processes.hpp"
#include "../harness.hpp"

namespace bench {

/// A line of the log: `time,amount,product`.
struct sale {
    std::uint64_t time = 0;
    std::uint64_t amount = 0;
    std::string product;
};

using sales = std::vector<sale>;

/// What the job makes of the sales. It comes out differently if they are out of order.
struct ledger {
    void add(const sale& next) {
        digest = digest * 31 + next.time + next.amount + std::hash<std::string>{}(next.product);
    }
    void add(const sales& batch) {
        for (const sale& next : batch) add(next);
    }
    bool operator==(const ledger&) const = default;

    std::uint64_t digest = 0;
};

/// A file of sales, which is parsed in pieces. A line belongs to the piece in which it starts.
class sales_log {
public:
    explicit sales_log(std::size_t bytes) {
        constexpr std::string_view words = "blue steel garden lamp with oak stand and spare bulb";
        std::mt19937_64 random{1};  // NOLINT(bugprone-random-generator-seed): reproducible
        std::ofstream file{path_, std::ios::binary};
        sale next{.time = 1'700'000'000'000, .product = {}};
        std::string line;
        for (std::size_t size = 0; size < bytes; size += line.size()) {
            next.time += random() % 1000;
            next.amount = random() % 1'000'000;
            const std::size_t first = random() % 16;
            next.product = words.substr(first, 4 + random() % 32);  // most need the heap
            line.clear();
            for (const std::uint64_t number : {next.time, next.amount}) {
                line.append(std::to_string(number)).push_back(',');
            }
            line.append(next.product).push_back('\n');
            file << line;
            expected_.add(next);
        }
        require(file.flush().good(), "the log can be written");
        for (std::size_t offset = 0; offset < bytes; offset += piece_bytes) {
            pieces_.push_back(offset);
        }
    }

    /// Where each piece starts.
    [[nodiscard]] const std::vector<std::size_t>& pieces() const { return pieces_; }
    [[nodiscard]] const ledger& expected() const { return expected_; }

    [[nodiscard]] sales parse(std::size_t piece) const {
        // From the byte before the piece, which tells if a line starts with it.
        const std::size_t lead = piece == 0 ? 0 : 1;
        const std::string text = read(piece - lead, lead + piece_bytes + longest_line);
        const std::size_t end = std::min(text.size(), lead + piece_bytes);
        sales parsed;
        parsed.reserve(piece_bytes / 32);
        for (std::size_t at = lead == 0 ? 0 : text.find('\n') + 1; at < end;) {
            const std::size_t line_end = text.find('\n', at);
            parsed.push_back(parse_line(std::string_view{text}.substr(at, line_end - at)));
            at = line_end + 1;
        }
        return parsed;
    }

private:
    static constexpr std::size_t piece_bytes = 64 << 10;
    static constexpr std::size_t longest_line = 128;

    [[nodiscard]] std::string read(std::size_t offset, std::size_t bytes) const {
        std::string text(bytes, '\0');
        std::ifstream file{path_, std::ios::binary};
        file.seekg(static_cast<std::streamoff>(offset));
        file.read(text.data(), static_cast<std::streamsize>(bytes));
        text.resize(static_cast<std::size_t>(file.gcount()));
        return text;
    }

    static sale parse_line(std::string_view line) {
        sale parsed;
        for (std::uint64_t* const number : {&parsed.time, &parsed.amount}) {
            const char* const comma =
                std::from_chars(line.data(), line.data() + line.size(), *number).ptr;
            line.remove_prefix(static_cast<std::size_t>(comma - line.data()) + 1);
        }
        parsed.product = line;
        return parsed;
    }

    local::scratch_directory folder_;
    std::string path_ = folder_ / "sales.csv";
    std::vector<std::size_t> pieces_;
    ledger expected_;
};

}  // namespace bench
