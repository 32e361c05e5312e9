#pragma once

// `taskgate::async_submit` and `async_acquire` for standalone Asio 1.22 and later. They are
// declared in detail/asio/verbs.hpp. Beside <taskgate/boost_asio.hpp>, call them in
// `standalone_asio`.

#define TASKGATE_ASIO_EDITION standalone_asio
#define TASKGATE_ASIO_NAMESPACE ::asio
#define TASKGATE_ASIO_VERSION ASIO_VERSION
// clang-format off
#define TASKGATE_ASIO_HEADER(name) <asio/name.hpp>  // NOLINT(bugprone-macro-parentheses)
// clang-format on

#include <taskgate/detail/asio/edition.hpp>
