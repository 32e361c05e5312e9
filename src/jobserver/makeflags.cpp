#include "makeflags.hpp"

#include <vector>

#include "../base/parse_number.hpp"

namespace taskgate::detail {
namespace {

/// make parts words with blanks, and puts a backslash before one that belongs to a word.
std::vector<std::string> words_of_makeflags(std::string_view flags) {
    std::vector<std::string> words(1);
    for (std::size_t i = 0; i < flags.size(); ++i) {
        if (flags[i] == ' ' || flags[i] == '\t') {
            words.emplace_back();
            continue;
        }
        if (flags[i] == '\\' && i + 1 < flags.size()) ++i;
        words.back() += flags[i];
    }
    return words;
}

}  // namespace

std::optional<jobserver_address> parse_makeflags(std::string_view flags) {
    std::string value;
    for (const std::string& word : words_of_makeflags(flags)) {
        if (word == "--") break;  // variables follow
        // The last one counts. The second spelling is that of make before 4.2.
        if (word.starts_with("--jobserver-auth=") || word.starts_with("--jobserver-fds=")) {
            value = word.substr(word.find('=') + 1);
        }
    }

    constexpr std::string_view named = "fifo:";
    if (value.starts_with(named)) return jobserver_address{.path = value.substr(named.size())};

    if (value.empty()) return std::nullopt;
    const auto comma = value.find(',');
    // make's own is gmake_semaphore_N, but other tools that serve slots choose other names.
    if (comma == std::string::npos) return jobserver_address{.semaphore = value};
    const int reader = parse_number<int>(value.substr(0, comma)).value_or(-1);
    const int writer = parse_number<int>(value.substr(comma + 1)).value_or(-1);
    if (reader < 0 || writer < 0) return std::nullopt;
    return jobserver_address{.reader = reader, .writer = writer};
}

}  // namespace taskgate::detail
