// This file is compiled with hidden visibility, as many programs are.

#include <doctest/doctest.h>

#include "library.hpp"

TEST_CASE_TEMPLATE("a program that hides its symbols catches a shared library's errors", Error,
                   taskgate::error, taskgate::cancelled, taskgate::redis::refused) {
    CHECK_THROWS_AS(std::rethrow_exception(made_in_library<Error>()), Error);
}
