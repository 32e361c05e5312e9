// Gates as a process ends and in DLLs, and a console.

#include <doctest/doctest.h>

#include "../stderr_of.hpp"
#include "scenes.hpp"

namespace {

std::string said_by(const wchar_t* scene, DWORD status = 0) {
    return support::stderr_of([&] { CHECK(play_scene(scene) == status); });
}

}  // namespace

TEST_CASE("a program's static gate drains at exit") { CHECK(said_by(L"static_gate") == "done"); }

TEST_CASE("std::exit from a task ends the process") { CHECK(said_by(L"exit_from_task", 7) == ""); }

TEST_CASE("a task that ends its thread aborts the process with a message, instead of hanging it") {
    const std::string said = support::stderr_of([] { CHECK(play_scene(L"exit_thread") != 0); });
    CHECK(said.starts_with("taskgate: a task ended its thread"));
}

TEST_CASE("a DLL may be unloaded while the library's threads are still there") {
    CHECK(said_by(L"reload_plugin") == "done");
}

TEST_CASE("a DLL's static gate does not wait for the threads that the end of the process killed") {
    CHECK(said_by(L"busy_gate_in_plugin").starts_with("taskgate: the process is ending"));
}

TEST_CASE("a wait for a thread that was killed ends the process with a message") {
    const std::string said = support::stderr_of([] { play_scene(L"late_wait_in_plugin"); });
    CHECK(said.starts_with("taskgate: a DLL waits for a thread"));
}

TEST_CASE("a console gets a progress bar, and text in any script whatever its code page") {
    CHECK(said_by(L"bar_on_console") == "done");
}
