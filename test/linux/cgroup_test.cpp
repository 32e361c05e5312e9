// CPU quotas, read from made-up /proc and /sys trees.

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>
#include <string>

#include <doctest/doctest.h>

#include "platform/cgroup.hpp"

namespace {

class cgroup_tree {
public:
    cgroup_tree() { REQUIRE(mkdtemp(root_.data()) != nullptr); }
    ~cgroup_tree() { std::filesystem::remove_all(root_); }

    void write(const std::string& path, const std::string& text) const {
        const std::filesystem::path file = root_ + path;
        std::filesystem::create_directories(file.parent_path());
        std::ofstream{file} << text;
    }
    void process(const std::string& cgroup, const std::string& mountinfo) const {
        write("/proc/self/cgroup", cgroup);
        write("/proc/self/mountinfo", "21 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n" + mountinfo);
    }
    void v1_quota(const std::string& folder, const std::string& quota) const {
        write(folder + "/cpu.cfs_quota_us", quota + '\n');
        write(folder + "/cpu.cfs_period_us", "100000\n");
    }
    void v2_quota(const std::string& folder, const std::string& quota) const {
        write(folder + "/cpu.max", quota + " 100000\n");
    }

    /// -1 for no quota.
    [[nodiscard]] long cpus() const {
        const auto quota = taskgate::detail::platform::cgroup_cpu_quota(root_);
        return quota ? static_cast<long>(*quota) : -1;
    }

    static std::string v1_mount(const std::string& subtree, const std::string& folder,
                                const std::string& controllers = "cpu,cpuacct") {
        return "35 30 0:31 " + subtree + ' ' + folder + " ro,nosuid shared:15 master:7" +
               " - cgroup cgroup rw," + controllers + '\n';
    }
    static std::string v2_mount(const std::string& subtree, const std::string& folder) {
        return "30 21 0:26 " + subtree + ' ' + folder + " rw - cgroup2 cgroup2 rw,nsdelegate\n";
    }

private:
    std::string root_ = std::filesystem::temp_directory_path() / "taskgate-cgroup-XXXXXX";
};

}  // namespace

TEST_CASE_FIXTURE(cgroup_tree, "a cgroup quota is rounded up to whole CPUs") {
    process("0::/\n", v2_mount("/", "/cg"));
    for (const auto& [text, expected] : {std::pair{"1000 100000\n", 1},
                                         {"100000 100000\n", 1},
                                         {"100001 100000\n", 2},
                                         {"250000 50000", 5},
                                         {"18446744073709551615 9223372036854775808\n", 2},
                                         {"max 100000\n", -1}}) {
        write("/cg/cpu.max", text);
        CHECK(cpus() == expected);
    }
}

TEST_CASE_FIXTURE(cgroup_tree, "the least quota of a cgroup and its ancestors counts") {
    process("3:cpu,cpuacct:/pods/pod/app\n0::/pods/pod/app\n",
            v1_mount("/", "/v1") + v2_mount("/", "/v2"));
    const auto check = [&](auto set_quota, const std::string& top, const char* none) {
        const auto set = [&](const char* path, const char* quota) {
            (this->*set_quota)(top + path, quota);
        };
        for (const char* path : {"", "/pods", "/pods/pod", "/pods/pod/app"}) set(path, none);
        set("/pods/other", "100000");
        set("/pods/pod/app/child", "100000");
        CHECK(cpus() == -1);
        set("/pods/pod", "600000");
        CHECK(cpus() == 6);
        set("/pods/pod/app", "400000");
        CHECK(cpus() == 4);
        set("/pods", "300000");
        CHECK(cpus() == 3);
    };
    SUBCASE("v1") { check(&cgroup_tree::v1_quota, "/v1", "-1"); }
    SUBCASE("v2") { check(&cgroup_tree::v2_quota, "/v2", "max"); }
}

TEST_CASE_FIXTURE(cgroup_tree, "a container finds its quota at the top of its cgroup mount") {
    v1_quota("/v1", "200000");
    v2_quota("/v2", "200000");
    v1_quota("/v1/docker/abc", "100000");  // a container within the container
    v2_quota("/v2/docker/abc", "100000");
    for (const std::string own : {"/", "/docker/abc"}) {  // with and without a cgroup namespace
        CAPTURE(own);
        process("4:cpu,cpuacct:" + own + '\n', v1_mount(own, "/v1"));
        CHECK(cpus() == 2);
        process("0::" + own + '\n', v2_mount(own, "/v2"));
        CHECK(cpus() == 2);
    }
}

TEST_CASE_FIXTURE(cgroup_tree, "a mount that does not show the process's cgroup is passed over") {
    v2_quota("/cg", "100000");
    v2_quota("/other", "100000");
    for (const auto& [own, subtree] : {std::pair{"/docker/abcd", "/docker/abc"},
                                       {"/docker", "/docker/abc"},
                                       {"/../other", "/"},
                                       {"/", "/.."}}) {
        process(std::string{"0::"} + own + '\n', v2_mount(subtree, "/cg"));
        CHECK(cpus() == -1);
    }
    v2_quota("/host/app", "300000");
    process("0::/user/app\n", v2_mount("/system", "/cg") + v2_mount("/user", "/host"));
    CHECK(cpus() == 3);
}

TEST_CASE_FIXTURE(cgroup_tree, "a hybrid system's quota comes from where the CPU controller is") {
    const std::string others = "5:cpuset:/set\n4:cpuacct:/acct\n1:name=systemd:/unit\n0::/unit\n";
    const std::string mounts = v1_mount("/", "/cpuset", "cpuset") +
                               v1_mount("/", "/cpuacct", "cpuacct") + v2_mount("/", "/unified");
    for (const char* decoy : {"/cpuset", "/cpuacct", "/cpu/set", "/cpu/acct", "/cpu/unit"}) {
        v1_quota(decoy, "100000");
    }
    v1_quota("/cpu/job", "400000");
    process(others + "2:cpu:/job\n", mounts + v1_mount("/", "/cpu", "cpu"));
    CHECK(cpus() == 4);

    v2_quota("/unified/unit", "300000");
    process(others, mounts);
    CHECK(cpus() == 3);
}

TEST_CASE_FIXTURE(cgroup_tree, "mount paths are unescaped, and cgroup names are taken as written") {
    process("0::/a\\x2db.slice/my pod/cri:id:/\\040\n",
            v2_mount("/a\\134x2db.slice/my\\040pod", "/c\\011g\\012\\134040\\040-\\040cgroup"));
    v2_quota("/c\tg\n\\040 - cgroup/cri:id:/\\040", "700000");
    CHECK(cpus() == 7);
}

TEST_CASE_FIXTURE(cgroup_tree, "a cgroup mount is found without a source, and after many others") {
    std::string mounts;
    for (int i = 0; i < 1000; ++i) mounts += "40 21 0:40 / /run rw - tmpfs cgroup2 rw,cpu\n";
    process("2:cpu:/", mounts + "35 30 0:31 / /cg rw - cgroup  rw,cpu");
    v2_quota("/run", "100000");
    v1_quota("/cg", "200000");
    CHECK(cpus() == 2);
}

TEST_CASE_FIXTURE(cgroup_tree, "missing cgroup files mean no quota") {
    CHECK(cpus() == -1);
    process("2:cpu:/\n0::/\n", v1_mount("/", "/v1") + v2_mount("/", "/v2"));
    CHECK(cpus() == -1);
    write("/v1/cpu.cfs_quota_us", "200000\n");
    write("/v2/cpu.max/folder", "");
    CHECK(cpus() == -1);
}

TEST_CASE_FIXTURE(cgroup_tree, "a malformed quota or line hides no other") {
    process("\n:\n::\n0:\n0::\ncpu\n0::/app\n",
            "\n - cgroup\n - cgroup2 \n1 2 - cgroup2 none rw\n" + v2_mount("/\\", "/\\9\\04") +
                v2_mount("/", "/cg"));
    v2_quota("/cg", "800000");
    for (const char* text : {"", "\n", "100000", "0 100000", "100000 0", "-5 100000", "1e5 100000",
                             "100000 100000x", "1 1 1", "99999999999999999999999 100000"}) {
        CAPTURE(std::string{text});
        write("/cg/app/cpu.max", text);
        CHECK(cpus() == 8);
    }
}

TEST_CASE_FIXTURE(cgroup_tree, "damaged process files give the true quota or none") {
    v1_quota("/v1/b", "200000");
    v2_quota("/v2/b", "200000");
    std::mt19937 random{1};  // NOLINT(bugprone-random-generator-seed): reproducible
    const auto damaged = [&](std::string text) {
        const std::string letters{" \n:/\\-,.0\0", 10};
        for (int i = 0; i < 3; ++i) {
            const std::size_t at = random() % text.size();
            const std::size_t length = random() % 4;
            text.replace(at, length, 1, letters[random() % letters.size()]);
        }
        return text;
    };
    for (int round = 0; round < 300; ++round) {
        const std::string cgroup = damaged("2:cpu,cpuacct:/a/b\n0::/a/b\n");
        process(cgroup, damaged(v1_mount("/a", "/v1") + v2_mount("/a", "/v2")));
        const long found = cpus();
        REQUIRE((found == 2 || found == -1));
    }
}
