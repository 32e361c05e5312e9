// Walks a tree of folders on every core, and hashes its small files. Each file is a task, so that
// the cores share a full folder too.

#include <oneapi/tbb/task_group.h>
#include <taskgate/group.hpp>
#ifdef TASKGATE_BENCH_TASKFLOW
#include <taskflow/taskflow.hpp>
#endif

#include "jobs.hpp"
#include "small_files.hpp"

namespace bench {
namespace {

namespace fs = std::filesystem;

// user code: walk/taskgate.group
void visit(taskgate::group& tasks, const std::string& folder, file_digest& digest) {
    for (const fs::directory_entry& entry : fs::directory_iterator{folder}) {
        if (entry.is_directory()) {
            tasks.post([&, path = entry.path().string()] { visit(tasks, path, digest); });
        } else {
            tasks.post([&, path = entry.path().string()] { digest.add_file(path); });
        }
    }
}

void with_group(const std::string& root, file_digest& digest) {
    const taskgate::gate limit{cores()};
    taskgate::group tasks{limit};
    visit(tasks, root, digest);
    tasks.wait();
}
// end of user code

// user code: walk/task_group
void visit(tbb::task_group& tasks, const std::string& folder, file_digest& digest) {
    for (const fs::directory_entry& entry : fs::directory_iterator{folder}) {
        if (entry.is_directory()) {
            tasks.run([&, path = entry.path().string()] { visit(tasks, path, digest); });
        } else {
            tasks.run([&, path = entry.path().string()] { digest.add_file(path); });
        }
    }
}

void with_task_group(const std::string& root, file_digest& digest) {
    tbb::task_group tasks;
    visit(tasks, root, digest);
    tasks.wait();
}
// end of user code

#ifdef TASKGATE_BENCH_TASKFLOW
// user code: walk/taskflow
void visit(tf::Executor& tasks, const std::string& folder, file_digest& digest) {
    for (const fs::directory_entry& entry : fs::directory_iterator{folder}) {
        if (entry.is_directory()) {
            tasks.silent_async([&, path = entry.path().string()] { visit(tasks, path, digest); });
        } else {
            tasks.silent_async([&, path = entry.path().string()] { digest.add_file(path); });
        }
    }
}

void with_taskflow(const std::string& root, file_digest& digest) {
    tf::Executor tasks{cores()};
    visit(tasks, root, digest);
    tasks.wait_for_all();
}
// end of user code
#endif

void on_one_thread(const std::string& root, file_digest& digest) {
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator{root}) {
        if (!entry.is_directory()) digest.add_file(entry.path());
    }
}

void add_walker(const std::string& contender, void (*job)(const std::string&, file_digest&)) {
    add("walk/" + contender, [=](State& state) {
        const small_files tree{20'000};
        file_digest digest;
        measure_job(state, [&] { job(tree.root(), digest); });
        require(digest == tree.expected(), "every file was hashed once");
    });
}

}  // namespace

void add_walk_job() {
    add_walker("taskgate.group", with_group);
    add_walker("task_group", with_task_group);
#ifdef TASKGATE_BENCH_TASKFLOW
    add_walker("taskflow", with_taskflow);
#endif
    add_walker("reference.one_thread", on_one_thread);
}

}  // namespace bench
