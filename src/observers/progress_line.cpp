#include "progress_line.hpp"

#include <algorithm>
#include <cmath>

#include "text.hpp"

namespace taskgate::detail {
namespace {

/// How many of `parts` are done. All of them only when every task is.
std::size_t share_done(const progress& now, std::uint64_t total, std::size_t parts) {
    if (now.done >= total) return parts;
    const double share =
        static_cast<double>(now.done) * static_cast<double>(parts) / static_cast<double>(total);
    return std::min(static_cast<std::size_t>(share), parts - 1);
}

std::string clock_time(double seconds) {
    constexpr double longest = 9999 * 3600;
    const auto whole = static_cast<int>(std::ceil(std::min(seconds, longest)));
    const auto sixtieths = [](int count) {
        return (count % 60 < 10 ? ":0" : ":") + std::to_string(count % 60);
    };
    if (whole < 3600) return std::to_string(whole / 60) + sixtieths(whole);
    return std::to_string(whole / 3600) + sixtieths(whole / 60) + sixtieths(whole);
}

std::string figures(const progress& now) {
    // Cancelling a long queue takes no time, and says nothing of the pace.
    const double seconds = now.elapsed.count();
    const double rate = seconds > 0 ? static_cast<double>(now.done - now.cancelled) / seconds : 0;

    std::string text = std::to_string(now.done);
    if (now.total) {
        text += '/' + std::to_string(*now.total);
        text += " (" + std::to_string(share_done(now, *now.total, 100)) + "%)";
    } else {
        text += " done";
    }
    text += ", " + with_decimals(rate, rate < 1 ? 2 : rate < 100 ? 1 : 0) + "/s";
    if (now.failed > 0) text += ", " + std::to_string(now.failed) + " failed";
    if (now.cancelled > 0) text += ", " + std::to_string(now.cancelled) + " cancelled";
    if (now.finished) {
        text += ", took " + clock_time(seconds);
    } else if (now.total && *now.total > now.done && rate > 0) {
        text += ", " + clock_time(static_cast<double>(*now.total - now.done) / rate) + " left";
    }
    return text;
}

std::string heading(const std::string& label) { return label.empty() ? label : label + ": "; }

/// No character takes more columns than bytes, so bytes are a safe measure.
std::string cut(std::string text, std::size_t bytes) {
    if (text.size() <= bytes) return text;
    while (bytes > 0 && (text[bytes] & 0xc0) == 0x80) --bytes;  // not within a character
    text.resize(bytes);
    return text;
}

}  // namespace

std::string plain_line(const progress& now) { return heading(printable(now.label)) + figures(now); }

std::string terminal_line(const progress& now, std::size_t columns) {
    constexpr std::size_t bar_width = 20;
    // Some terminals wrap as soon as the last column is written.
    const std::size_t width = std::max<std::size_t>(columns, 1) - 1;
    const std::string numbers = cut(figures(now), width);
    const std::size_t room = width - numbers.size();

    std::string line = heading(cut(printable(now.label), room > 2 ? room - 2 : 0));
    if (now.total && line.size() + bar_width + 3 <= room) {
        const std::size_t filled = share_done(now, *now.total, bar_width);
        line.append(1, '[').append(filled, '#').append(bar_width - filled, '-').append("] ");
    }
    return line + numbers;
}

}  // namespace taskgate::detail
