// taskgate::jobserver() and the semaphore in which make keeps its tokens.

#include "../eventually.hpp"
#include "../support.hpp"
#include "fake_make.hpp"
#include "scenes.hpp"

TEST_CASE_FIXTURE(fake_make, "an idle gate has returned as many tokens as it took") {
    add(4);
    const taskgate::gate limit = jobserver_gate();
    support::blocker five{limit, 5};
    CHECK(free_tokens() == 0);
    five.release();
    CHECK(eventually([&] { return free_tokens() == 4; }));
}

TEST_CASE_FIXTURE(fake_make, "a process that exits while it waits for a token returns them all") {
    add(2);
    for (int i = 0; i < 5; ++i) {
        REQUIRE(play_scene(L"exit_with_tokens") == 0);
        REQUIRE(free_tokens() == 2);
    }
}

TEST_CASE_FIXTURE(fake_make, "what is not the name of a semaphore gives null") {
    const std::string other = name + "_event";
    const taskgate::detail::platform::owned_handle event{
        CreateEventA(nullptr, FALSE, TRUE, other.c_str())};
    SUBCASE("a name of nothing") { offer_jobserver(name + "_gone"); }
    SUBCASE("an event's name") { offer_jobserver(other); }
    SUBCASE("descriptors") { offer_jobserver("0,1"); }
    SUBCASE("a named pipe") { offer_jobserver("fifo:" + name); }
    CHECK(taskgate::jobserver() == nullptr);
}
