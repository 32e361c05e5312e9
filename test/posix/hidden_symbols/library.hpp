#pragma once

#include <exception>

#include <taskgate/errors.hpp>
#include <taskgate/redis.hpp>

/// An `Error` that was made in a shared library, as those of a shared taskgate are.
template <class Error>
std::exception_ptr made_in_library();
