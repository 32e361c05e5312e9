#pragma once

// Everything but the Asio headers and the optional shared limits.

#include <taskgate/available_cpus.hpp>
#include <taskgate/errors.hpp>
#include <taskgate/future.hpp>
#include <taskgate/gate.hpp>
#include <taskgate/get_all.hpp>
#include <taskgate/group.hpp>
#include <taskgate/limit_function.hpp>
#include <taskgate/observer.hpp>
#include <taskgate/observers.hpp>
#include <taskgate/options.hpp>
#include <taskgate/permit.hpp>
#include <taskgate/printable.hpp>
#include <taskgate/shared_limit.hpp>
#include <taskgate/snapshot.hpp>
#include <taskgate/stream.hpp>
#include <taskgate/task_local.hpp>
#include <taskgate/this_task.hpp>
