#include "report.hpp"

#include <algorithm>
#include <array>
#include <cinttypes>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <span>
#include <sstream>
#include <string>
#include <vector>

#include <unistd.h>

#include "memory.hpp"
#include "simulation.hpp"

extern "C" char __executable_start[], etext[];

namespace race {
namespace {

constexpr std::size_t steps_kept = 4096;
constexpr std::size_t steps_shown = 20;

struct past_step {
    std::size_t thread;
    const char* action;
    const volatile void* address;
    std::uint64_t value;
    const void* code;
};

struct call_stack {
    std::array<const void*, 128> callers{};
    std::size_t depth = 0;
    const void* last_step = nullptr;
};

struct journal {
    const char* program = nullptr;
    const char* scenario = nullptr;
    std::uint64_t seed = 0;
    bool is_replay = false;
    std::array<past_step, steps_kept> steps{};
    std::size_t step_count = 0;
    std::array<call_stack, max_threads> stacks;
    std::array<char, std::size_t{256} << 10> signal_stack{};
};

journal* log = nullptr;

void catch_crashes() {
    const stack_t stack{log->signal_stack.data(), 0, log->signal_stack.size()};
    sigaltstack(&stack, nullptr);
    struct sigaction action{};
    action.sa_flags = static_cast<int>(SA_ONSTACK | SA_RESETHAND);
    action.sa_handler = [](int /*signal*/) { fail("crash"); };
    for (const int signal : {SIGSEGV, SIGBUS, SIGABRT, SIGILL, SIGFPE}) {
        sigaction(signal, &action, nullptr);
    }
}

/// Turns return addresses into the lines of this project that they were inlined from.
class source_lines {
public:
    void want(const void* code) {
        if (code > __executable_start && code < etext) lines_[offset_of(code)];
    }

    void look_up() {
        std::ostringstream command;
        command << "addr2line -aie /proc/" << getpid() << "/exe 0" << std::hex;
        for (const auto& [offset, text] : lines_) command << ' ' << offset;
        // NOLINTNEXTLINE(bugprone-command-processor): only numbers vary in the command
        FILE* output = popen(command.str().c_str(), "r");
        if (output == nullptr) return;

        std::string* text = nullptr;
        for (std::array<char, 1024> buffer{}; fgets(buffer.data(), buffer.size(), output);) {
            const std::string line = buffer.data();
            if (line.starts_with("0x")) {
                text = &lines_[std::stoull(line, nullptr, 16)];
            } else if (text != nullptr && line.find("/c++/") == std::string::npos &&
                       line.find('?') == std::string::npos) {
                const std::string place = line.substr(line.rfind('/') + 1);
                *text += " " + place.substr(0, place.find_first_of(" \n"));
            }
        }
        pclose(output);
    }

    const char* operator[](const void* code) { return lines_[offset_of(code)].c_str(); }

private:
    static std::uintptr_t offset_of(const void* code) {
        const auto start = reinterpret_cast<std::uintptr_t>(__executable_start);
        return reinterpret_cast<std::uintptr_t>(code) - start - 1;  // within the call
    }

    std::map<std::uintptr_t, std::string> lines_;
};

std::vector<past_step> last_steps() {
    const std::size_t count = std::min(log->step_count, log->is_replay ? steps_kept : steps_shown);
    std::vector<past_step> steps(count);
    for (std::size_t i = 0; i < count; ++i) {
        steps[i] = log->steps[(log->step_count - count + i) % steps_kept];
    }
    return steps;
}

std::span<const void* const> callers_of(const call_stack& stack) {
    return {stack.callers.data(), std::min(stack.depth, stack.callers.size())};
}

}  // namespace

void announce(const char* program, const char* scenario, std::uint64_t seed, bool replay) {
    if (log == nullptr) {
        log = new journal;
        catch_crashes();
    }
    log->program = program;
    log->scenario = scenario;
    log->seed = seed;
    log->is_replay = replay;
    log->step_count = 0;
}

void note(const char* action, const volatile void* address, std::uint64_t value,
          const void* code) noexcept {
    log->steps[log->step_count++ % steps_kept] = {this_thread(), action, address, value, code};
    log->stacks[this_thread()].last_step = code;
}

void enter_function(const void* caller) noexcept {
    if (!memory::is_checked()) return;
    call_stack& stack = log->stacks[this_thread()];
    if (stack.depth < stack.callers.size()) stack.callers[stack.depth] = caller;
    ++stack.depth;
}

void leave_function() noexcept {
    if (memory::is_checked()) --log->stacks[this_thread()].depth;
}

void fail(const char* what, std::initializer_list<const void*> code) noexcept {
    memory::stop_checking();
    const std::vector<past_step> steps = last_steps();
    source_lines lines;
    for (const void* each : code) lines.want(each);
    for (const past_step& step : steps) lines.want(step.code);
    for (const call_stack& stack : log->stacks) {
        lines.want(stack.last_step);
        for (const void* caller : callers_of(stack)) lines.want(caller);
    }
    lines.look_up();

    std::puts("The last steps:");
    for (const past_step& step : steps) {
        std::printf("  thread %2zu %-16s %14p %12" PRIx64 "%s\n", step.thread, step.action,
                    const_cast<const void*>(step.address), step.value, lines[step.code]);
    }
    for (std::size_t thread = 0; thread < max_threads; ++thread) {
        const auto callers = callers_of(log->stacks[thread]);
        if (callers.empty()) continue;
        std::printf("Thread %zu%s\n  last step:%s\n  called from:", thread,
                    thread == this_thread() ? ", which ran last" : "",
                    lines[log->stacks[thread].last_step]);
        std::for_each(callers.rbegin(), callers.rend(),
                      [&](const void* caller) { std::fputs(lines[caller], stdout); });
        std::puts("");
    }
    std::printf("FAILED %s, seed %" PRIu64 ": %s\n", log->scenario, log->seed, what);
    for (const void* each : code) std::printf("  at%s\n", lines[each]);
    std::printf("Replay it with: %s %s --seed %" PRIu64 "\n", log->program, log->scenario,
                log->seed);
    std::fflush(stdout);
    std::_Exit(EXIT_FAILURE);
}

}  // namespace race
