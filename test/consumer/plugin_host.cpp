// Loads and unloads a plugin that uses taskgate. This program itself does not link it.

#include <dlfcn.h>

#include <cstdio>

int main(int argc, char** argv) {
    if (argc != 2) return 2;
    for (int round = 0; round < 20; ++round) {
        void* plugin = dlopen(argv[1], RTLD_NOW);
        if (plugin == nullptr) {
            std::puts(dlerror());  // NOLINT(concurrency-mt-unsafe): glibc keeps it for each thread
            return 1;
        }
        if (reinterpret_cast<int (*)()>(dlsym(plugin, "answer"))() != 42) return 1;
        dlclose(plugin);
    }
}
