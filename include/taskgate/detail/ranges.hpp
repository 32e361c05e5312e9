#pragma once

// The range concepts. libstdc++ has them all in <iterator>, which spares users the time that its
// views take to compile.

#include <iterator>

#ifndef __GLIBCXX__
#include <ranges>
#endif
