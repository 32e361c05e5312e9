// Runs the scenarios whose names start with PREFIX, each under many seeds.

#include <charconv>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <span>
#include <string_view>

#include "catalogue.hpp"
#include "model/report.hpp"
#include "model/simulation.hpp"

namespace {

constexpr std::uint64_t default_schedules = 3000;

[[noreturn]] void refuse(const char* why) {
    std::fprintf(stderr,
                 "%s\nUsage: taskgate_race [PREFIX] [--schedules COUNT] [--seed FIRST]\n"
                 "--seed alone replays that one schedule, and shows its steps if it fails.\n",
                 why);
    std::_Exit(2);
}

std::uint64_t to_number(std::string_view text) {
    std::uint64_t number = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
    if (error != std::errc{} || end != text.end() || number == 0) {
        refuse("A count or a seed is a number from 1 up.");
    }
    return number;
}

struct request {
    explicit request(std::span<char*> words) {
        for (std::size_t i = 0; i < words.size(); ++i) {
            const std::string_view word = words[i];
            if (word == "--seed" || word == "--schedules") {
                (word == "--seed" ? seed : schedules) =
                    to_number(++i < words.size() ? words[i] : "");
            } else if (word.starts_with('-') || !prefix.empty()) {
                refuse("There is an unknown argument.");
            } else {
                prefix = word;
            }
        }
    }

    std::string_view prefix;
    std::optional<std::uint64_t> seed;
    std::optional<std::uint64_t> schedules;
};

}  // namespace

int main(int argc, char** argv) {
    const request asked{{argv + 1, argv + argc}};
    const bool is_replay = asked.seed && !asked.schedules;
    const std::uint64_t schedules = is_replay ? 1 : asked.schedules.value_or(default_schedules);

    std::uint64_t total = 0;
    for (const race::scenario* each = race::scenario::first; each != nullptr; each = each->next) {
        if (!std::string_view{each->name}.starts_with(asked.prefix)) continue;
        for (std::uint64_t i = 0; i < schedules; ++i) {
            const std::uint64_t seed = asked.seed.value_or(1) + i;
            race::announce(argv[0], each->name, seed, is_replay);
            race::simulate(each->body, seed);
        }
        std::printf("%8" PRIu64 " %s\n", schedules, each->name);
        std::fflush(stdout);
        total += schedules;
    }
    if (total == 0) refuse("No scenario has such a name.");
    std::printf("%8" PRIu64 " schedules passed\n", total);
}
