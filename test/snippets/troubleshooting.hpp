#pragma once

#include <taskgate/gate.hpp>

extern taskgate::gate limit;
