// Loads and unloads a plugin 100 times. This program itself links neither taskgate nor oneTBB.
//
// The module that holds the library's code stays loaded, since its threads outlive their gates. So
// a plugin with the static library inside it stays, and one that links the shared library goes.

#include <atomic>
#include <string_view>

#include <dlfcn.h>

#include "../process.hpp"

using stress::insist;

namespace {

void load_use_and_unload(const char* path, bool goes) {
    void* plugin = dlopen(path, RTLD_NOW);
    insist(plugin != nullptr, dlerror());  // NOLINT(concurrency-mt-unsafe): kept for each thread
    std::atomic<int> runs{0};
    reinterpret_cast<void (*)(std::atomic<int>&, bool)>(dlsym(plugin, "use_gates"))(runs, goes);
    insist(dlclose(plugin) == 0, "the plugin can be closed");
    insist(runs == 3, "a plugin's tasks have run by the time it is unloaded");

    void* left = dlopen(path, RTLD_NOW | RTLD_NOLOAD);
    insist((left == nullptr) == goes, "only the module with the library's code stays loaded");
    if (left != nullptr) dlclose(left);
}

}  // namespace

int main(int argc, char** argv) {
    insist(argc == 3, "the arguments are a plugin, and \"stays\" or \"goes\"");
    const bool goes = std::string_view{argv[2]} == "goes";

    for (int round = 0; round < 10; ++round) load_use_and_unload(argv[1], goes);
    const long kilobytes = stress::resident_kilobytes();
    const long threads = stress::thread_count();
    for (int round = 0; round < 100; ++round) load_use_and_unload(argv[1], goes);
    const long more_kilobytes = stress::resident_kilobytes() - kilobytes;
    const long more_threads = stress::thread_count() - threads;

    std::printf("100 more loads took %ld kB and %ld threads\n", more_kilobytes, more_threads);
    std::fflush(stdout);
    insist(more_kilobytes < 1024 || !stress::measures_memory, "memory stays flat");
    insist(more_threads < 10, "the number of threads stays flat");
}
