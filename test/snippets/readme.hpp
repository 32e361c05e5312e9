#pragma once

// The README makes up the same names as the reference.

#include "api.hpp"
