// taskgate::jobserver() under the make that is on the PATH. 4.3 uses a pipe and 4.4 a named one.

#include <format>
#include <fstream>
#include <sstream>

#include <shared_limit/processes.hpp>

#include "../../support.hpp"

namespace {

#ifdef __FreeBSD__
constexpr const char* gnu_make = "gmake";
#else
constexpr const char* gnu_make = "make";
#endif

struct build {
    local::scratch_directory folder;
    local::shared<local::meter> meter;

    /// Returns what make printed, which includes a complaint if tokens are missing at its end.
    [[nodiscard]] std::string make(const std::string& options, const std::string& rules) const {
        std::ofstream{folder / "Makefile"} << "tool = $(TASKGATE_TEST_EMULATOR) '"
                                           << local::sibling_program("jobserver_tool") << "' $1 "
                                           << meter.descriptor() << " 4\n"
                                           << rules;
        const std::string command =
            std::format("cd \"$0\" && MAKEFLAGS= {} -s {} >log 2>&1", gnu_make, options);
        CHECK(local::process::run({"sh", "-c", command, folder / ""}).join());
        return (std::ostringstream{} << std::ifstream{folder / "log"}.rdbuf()).str();
    }

    /// Empty for a make that knows only pipes.
    [[nodiscard]] std::string pipe_style() const {
        const bool has_choice =
            !make("", "all:; @echo $(filter jobserver-fifo,$(.FEATURES))\n").starts_with('\n');
        return has_choice ? " --jobserver-style=pipe" : "";
    }
};

}  // namespace

TEST_CASE_FIXTURE(build, "three tools under make -j4 run four tasks at once") {
    std::string options = "-j4";
    SUBCASE("in make's own style") {}
    SUBCASE("through a pipe") { options += pipe_style(); }
    CHECK(make(options, "all: a b c\na b c:; +$(call tool,work)\n") == "");
    CHECK(meter->peak == 4);
    CHECK(meter->finished == 120);
}

TEST_CASE_FIXTURE(build, "a tool under a recursive make shares the top one's slots") {
    CHECK(make("-j4", "all: a b\na b:; +$(MAKE) inner\ninner:; +$(call tool,work)\n") == "");
    CHECK(meter->peak == 4);
}

TEST_CASE_FIXTURE(build, "a tool that calls exit with slots in use returns them") {
    CHECK(make("-j4", "all:\n\t+$(call tool,exit)\n\t+$(call tool,work)\n") == "");
    CHECK(meter->peak == 4);
}

TEST_CASE_FIXTURE(build, "there is no jobserver where make offers none") {
    SUBCASE("without -j") { CHECK(make("", "all:; +$(call tool,expect_none)\n") == ""); }
    SUBCASE("with -j and no number") {
        CHECK(make("-j", "all:; +$(call tool,expect_none)\n") == "");
    }
    SUBCASE("for a command without a plus, even if the tool reuses the descriptors") {
        CHECK(make("-j4" + pipe_style(), "all:; $(call tool,expect_none)\n") == "");
    }
}
