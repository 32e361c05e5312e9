#pragma once

// `taskgate::async_submit` and `async_acquire` for Boost.Asio, from Boost 1.78 on. They are
// declared in detail/asio/verbs.hpp. Beside <taskgate/asio.hpp>, call them in `boost_asio`.

#define TASKGATE_ASIO_EDITION boost_asio
#define TASKGATE_ASIO_NAMESPACE ::boost::asio
#define TASKGATE_ASIO_VERSION BOOST_ASIO_VERSION
// clang-format off
#define TASKGATE_ASIO_HEADER(name) <boost/asio/name.hpp>  // NOLINT(bugprone-macro-parentheses)
// clang-format on

#include <taskgate/detail/asio/edition.hpp>
