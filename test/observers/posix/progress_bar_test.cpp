// The progress bar on a pseudo-terminal, and among signals.

#include <fcntl.h>
#include <sys/ioctl.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <vector>

#include <doctest/doctest.h>

#include <taskgate/observers.hpp>

#include "../channel.hpp"
#include "../scripted_task.hpp"

namespace {

using namespace std::chrono_literals;

support::pipe_ends open_terminal(unsigned short columns) {
    support::set_variable("TERM", "xterm");
    const int screen = posix_openpt(O_RDWR | O_NOCTTY);
    REQUIRE((screen >= 0 && grantpt(screen) == 0 && unlockpt(screen) == 0));
    // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread calls it
    const int line = open(ptsname(screen), O_WRONLY | O_NOCTTY);
    winsize size{};
    size.ws_col = columns;
    REQUIRE(ioctl(line, TIOCSWINSZ, &size) == 0);
    return {support::owned_file{fdopen(screen, "r")}, support::owned_file{fdopen(line, "w")}};
}

}  // namespace

TEST_SUITE("progress bar") {
    TEST_CASE("a terminal's bar is drawn while no task ends, and again below a printed line") {
        const channel terminal{open_terminal(60)};
        taskgate::progress_bar bar{{.label = "up", .out = terminal.in(), .interval = 20ms}};
        bar.set_total(2);
        scripted_task task{bar, 0s};
        const std::string empty = "up: [--------------------] 0/2 (0%), 0.00/s";
        CHECK(terminal.read_through("/s") == "\r\x1b[K" + empty);

        bar.print("note");
        CHECK(terminal.read_through("\n").ends_with("\r\x1b[Knote\r\n"));
        CHECK(terminal.read_through("/s") == empty);

        task.start(0s).end(0s);
        bar.finish();
        CHECK(terminal.read_through("\n").find("1/2 (50%)") != std::string::npos);
    }

#ifdef __linux__  // no other system shows the mask of another thread
    TEST_CASE("its thread takes no signal that the host's threads would") {
        const channel pipe;
        taskgate::progress_bar bar{{.out = pipe.in(), .interval = 20ms}};
        const scripted_task task{bar, 0s};
        pipe.read_through("\n");  // the thread has its name by now

        std::vector<std::uint64_t> masks;
        for (const auto& thread : std::filesystem::directory_iterator{"/proc/self/task"}) {
            std::ifstream status{thread.path() / "status"};
            std::string line;
            if (!std::getline(status, line) || !line.ends_with("taskgate-bar")) continue;
            while (std::getline(status, line)) {
                if (!line.starts_with("SigBlk:")) continue;
                masks.push_back(std::stoull(line.substr(7), nullptr, 16));
            }
        }
        REQUIRE(masks.size() == 1);
        for (const int number : {SIGINT, SIGTERM, SIGALRM, SIGCHLD, SIGUSR1}) {
            CHECK((masks.front() >> (number - 1)) % 2 == 1);
        }
    }
#endif
}
