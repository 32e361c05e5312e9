// What make runs in the jobserver tests: jobserver_tool JOB METER SLOTS

#include <unistd.h>

#include <array>
#include <cstdlib>
#include <string>
#include <vector>

#include <taskgate/gate.hpp>
#include <taskgate/jobserver.hpp>

#include <shared_limit/processes.hpp>

#include "../../eventually.hpp"

int main(int count, char** arguments) {
    const std::vector<std::string> words(arguments, arguments + count);
    const std::string& job = words.at(1);
    const local::shared<local::meter> meter{std::stoi(words.at(2))};
    const int slots = std::stoi(words.at(3));

    if (job == "expect_none") {
        // These take the numbers that make names, if it has closed them.
        std::array<int, 2> ends{};
        for (int i = 0; i < 4; ++i) local::checked(::pipe(ends.data()), "pipe");
        return taskgate::jobserver() == nullptr ? 0 : 1;
    }

    const auto task = [&] {
        meter->enter();
        if (!eventually([&] { return meter->peak >= slots; })) std::abort();
        std::this_thread::sleep_for(std::chrono::microseconds{300});  // lets an excess show
        meter->leave();
    };
    taskgate::gate first{{.concurrency = 8, .shared = taskgate::jobserver()}};
    taskgate::gate second{{.concurrency = 8, .shared = taskgate::jobserver()}};
    if (job == "exit") {
        std::vector<taskgate::permit> held(static_cast<std::size_t>(slots));
        for (taskgate::permit& slot : held) slot = first.acquire();
        std::exit(0);  // NOLINT(concurrency-mt-unsafe)
    }
    for (int i = 0; i < 20; ++i) {
        first.post(task);
        second.post(task);
    }
}
