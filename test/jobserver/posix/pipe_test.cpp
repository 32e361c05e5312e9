// taskgate::jobserver() and the pipe in which make keeps its tokens.

#include <array>
#include <atomic>
#include <fstream>
#include <thread>

#include <platform/jobserver_pipe.hpp>

#include "../../eventually.hpp"
#include "../../support.hpp"
#include "fake_make.hpp"

TEST_CASE_FIXTURE(fake_make, "an idle gate has returned the very bytes that it read") {
    const local::scratch_directory folder;
    SUBCASE("to a pipe that blocks") {}
    SUBCASE("to a pipe that does not") { ::fcntl(reader(), F_SETFL, O_NONBLOCK); }
    SUBCASE("to a named pipe") { use_named_pipe(folder / "tokens"); }
    const int mode = ::fcntl(reader(), F_GETFL);
    const std::string tokens{"\0+ab", 4};
    add_bytes(tokens);

    taskgate::gate limit = jobserver_gate();
    support::blocker five{limit, 5};
    CHECK(free_tokens() == 0);
    CHECK(::fcntl(reader(), F_GETFL) == mode);
    five.release();
    REQUIRE(eventually([&] { return free_tokens() == 4; }));
    CHECK(drain_sorted() == tokens);
}

TEST_CASE_FIXTURE(fake_make, "whoever loses the race for a token does not block, or lose one") {
    for (int round = 0; round < 100; ++round) {
        std::atomic<int> taken{0};
        const auto compete = [&] {
            const taskgate::detail::platform::jobserver_pipe pipe{reader(), writer()};
            while (taken == 0) taken += pipe.try_read() ? 1 : 0;
        };
        {
            const std::array rivals{std::jthread{compete}, std::jthread{compete}};
            add(1);
        }
        REQUIRE(taken == 1);
    }
    CHECK(free_tokens() == 0);
}

TEST_CASE_FIXTURE(fake_make, "a forked child does not return its parent's tokens") {
    add(1);
    auto limit =
        std::make_unique<taskgate::gate>(taskgate::gate_options{.shared = taskgate::jobserver()});
    std::array slots{limit->acquire(), limit->acquire()};
    CHECK(local::process{[&] {
              slots = {};
              limit.reset();
          }}.join());
    CHECK(free_tokens() == 0);
}

TEST_CASE_FIXTURE(fake_make, "what is not the two ends of one pipe gives null") {
    const local::scratch_directory folder;
    const fake_make other;
    std::ofstream{folder / "file"} << "++";
    const int file = ::open((folder / "file").c_str(), O_RDWR);
    const int closed = ::dup(file);
    ::close(closed);

    SUBCASE("closed descriptors") { offer(closed, closed); }
    SUBCASE("a file's descriptor") { offer(file, file); }
#ifdef __linux__  // elsewhere nothing links the ends of a pipe, and both may be open both ways
    SUBCASE("ends of two pipes") { offer(reader(), other.writer()); }
    SUBCASE("ends the wrong way round") { offer(writer(), reader()); }
#endif
    SUBCASE("a file's path") { offer_jobserver("fifo:" + folder / "file"); }
    SUBCASE("a path to nothing") { offer_jobserver("fifo:" + folder / "gone"); }
    SUBCASE("an empty path") { offer_jobserver("fifo:"); }
    SUBCASE("a semaphore") { offer_jobserver("gmake_semaphore_52"); }
    CHECK(taskgate::jobserver() == nullptr);
    ::close(file);
}
