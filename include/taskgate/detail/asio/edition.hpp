// Compiles the Asio operations for one edition of Asio, standalone or Boost's. The editions differ
// only in names, which the including header defines. A file may use both, so neither this header
// nor the four that it ends with has an include guard.

#include <concepts>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <type_traits>
#include <typeinfo>
#include <unordered_set>
#include <utility>
#include <vector>

#include TASKGATE_ASIO_HEADER(version)

#if TASKGATE_ASIO_VERSION < 102200
#error "taskgate needs Asio 1.22 or later, which came with Boost 1.78"
#endif

#include TASKGATE_ASIO_HEADER(any_io_executor)
#include TASKGATE_ASIO_HEADER(associated_allocator)
#include TASKGATE_ASIO_HEADER(associated_cancellation_slot)
#include TASKGATE_ASIO_HEADER(associated_executor)
#include TASKGATE_ASIO_HEADER(async_result)
#include TASKGATE_ASIO_HEADER(cancellation_type)
#include TASKGATE_ASIO_HEADER(dispatch)
#include TASKGATE_ASIO_HEADER(execution)
#include TASKGATE_ASIO_HEADER(execution_context)
#include TASKGATE_ASIO_HEADER(executor_work_guard)
#include TASKGATE_ASIO_HEADER(io_context)
#include TASKGATE_ASIO_HEADER(post)
#include TASKGATE_ASIO_HEADER(strand)
#include TASKGATE_ASIO_HEADER(system_executor)
#include TASKGATE_ASIO_HEADER(thread_pool)

#if TASKGATE_ASIO_VERSION >= 103100
#define TASKGATE_ASIO_HAS_TIMED_TOKENS
#include TASKGATE_ASIO_HEADER(cancel_after)
#include TASKGATE_ASIO_HEADER(cancel_at)
#include TASKGATE_ASIO_HEADER(deferred)
#endif

#include <taskgate/detail/asio/completion.hpp>
#include <taskgate/errors.hpp>
#include <taskgate/future.hpp>
#include <taskgate/gate.hpp>

namespace taskgate::detail::TASKGATE_ASIO_EDITION {
namespace asio = TASKGATE_ASIO_NAMESPACE;
}

// Each needs the one before.
// clang-format off
#include <taskgate/detail/asio/context.hpp>
#include <taskgate/detail/asio/operation.hpp>
#include <taskgate/detail/asio/initiation.hpp>
#include <taskgate/detail/asio/verbs.hpp>
// clang-format on

#undef TASKGATE_ASIO_EDITION
#undef TASKGATE_ASIO_NAMESPACE
#undef TASKGATE_ASIO_VERSION
#undef TASKGATE_ASIO_HEADER
#undef TASKGATE_ASIO_HAS_TIMED_TOKENS
