#include <taskgate/gate.hpp>

extern "C" int answer() {
    return taskgate::gate{2}.spawn([] { return 42; }).get();
}
