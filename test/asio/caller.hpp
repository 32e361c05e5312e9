#pragma once

// Chooses the Asio under test: Boost's with TEST_BOOST_ASIO, and else the standalone one.

#include <chrono>
#include <exception>
#include <stdexcept>
#include <utility>

#include <doctest/doctest.h>

// clang-format off
#ifdef TEST_BOOST_ASIO
#include <taskgate/boost_asio.hpp>
namespace asio = boost::asio;
#define TESTED_VERSION BOOST_ASIO_VERSION
#define TESTED_HEADER(name) <boost/asio/name.hpp>  // NOLINT(bugprone-macro-parentheses)
#else
#include <taskgate/asio.hpp>
#define TESTED_VERSION ASIO_VERSION
#define TESTED_HEADER(name) <asio/name.hpp>  // NOLINT(bugprone-macro-parentheses)
#endif

// clang-format on

#include TESTED_HEADER(bind_cancellation_slot)
#include TESTED_HEADER(bind_executor)
#include TESTED_HEADER(cancellation_signal)
#include TESTED_HEADER(co_spawn)
#include TESTED_HEADER(io_context)
#include TESTED_HEADER(strand)
#include TESTED_HEADER(use_future)

namespace asio_support {

using namespace std::chrono_literals;

inline int answer() { return 42; }
inline int fail() { throw std::range_error{"mine"}; }

/// An event loop, and what one callback on it was given.
template <class T>
struct caller {
    auto token() {
        const auto keep = [this](std::exception_ptr failure, T given) {
            CHECK(io.get_executor().running_in_this_thread());
            ++calls;
            error = std::move(failure);
            value = std::move(given);
        };
        return asio::bind_cancellation_slot(cancel.slot(), asio::bind_executor(io, keep));
    }

    T run() {
        CHECK(calls == 0);
        io.run();
        CHECK(calls == 1);
        if (error) std::rethrow_exception(error);
        return std::move(value);
    }

    asio::io_context io;
    asio::cancellation_signal cancel;
    int calls = 0;
    std::exception_ptr error;
    T value{};
};

}  // namespace asio_support
