// What tests must watch from outside: windows_scenes SCENE

#include <io.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>

#include <taskgate/gate.hpp>
#include <taskgate/jobserver.hpp>
#include <taskgate/observers.hpp>

#include "platform/windows_api.hpp"

namespace {

void say_done() { std::fputs("done", stderr); }

/// Calls a function of plugin.cpp.
void call_plugin(const char* function, bool unloads) {
    const wchar_t* const name = L"windows_plugin.dll";
    const HMODULE plugin = LoadLibraryW(name);
    taskgate::detail::platform::system_function<void()>(name, function)();
    if (unloads) FreeLibrary(plugin);
}

void static_gate() {
    static taskgate::gate limit{2};
    limit.pause();
    limit.with({.retry = {.attempts = 2}}).post([first = true]() mutable {
        if (std::exchange(first, false)) throw taskgate::error{"again"};
        say_done();
    });
}

void exit_from_task() {
    static const taskgate::gate limit{1};
    limit.spawn([] { std::exit(7); }).wait();
}

void exit_thread() {
    taskgate::gate{1}.post([] { ExitThread(0); });
}

void reload_plugin() {
    for (int i = 0; i < 20; ++i) call_plugin("use_gate", true);
    Sleep(2500);  // idle threads wake to leave, and need their code for that
    say_done();
}

/// It takes two tokens, and waits for a third.
void exit_with_tokens() {
    const taskgate::gate limit{{.concurrency = 8, .shared = taskgate::jobserver()}};
    const std::array held{limit.acquire(), limit.acquire(), limit.acquire()};
    const auto waiting = limit.spawn([] {});
    if (waiting.wait_for(std::chrono::milliseconds{20}) == std::future_status::ready) std::abort();
    std::exit(0);
}

void bar_on_console() {
    std::FILE* const console = std::fopen("CONOUT$", "r+");
    taskgate::progress_bar{{.total = 2, .label = "é Ж", .out = console}}.finish();
    std::wstring shown(80, L' ');
    DWORD count = 0;
    ReadConsoleOutputCharacterW(reinterpret_cast<HANDLE>(_get_osfhandle(_fileno(console))),
                                shown.data(), 80, {0, 0}, &count);
    if (shown.find(L"é Ж: [--------------------] 0/2") != std::wstring::npos) say_done();
}

}  // namespace

int main(int count, char** arguments) {
    SetErrorMode(SEM_NOGPFAULTERRORBOX);
    const std::map<std::string, void (*)()> scenes{
        {"static_gate", static_gate},
        {"exit_from_task", exit_from_task},
        {"exit_thread", exit_thread},
        {"reload_plugin", reload_plugin},
        {"busy_gate_in_plugin", [] { call_plugin("leave_gate_busy", false); }},
        {"late_wait_in_plugin", [] { call_plugin("wait_at_exit", false); }},
        {"exit_with_tokens", exit_with_tokens},
        {"bar_on_console", bar_on_console},
    };
    scenes.at(arguments[count - 1])();
}
