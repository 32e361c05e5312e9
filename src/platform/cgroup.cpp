// /proc/self/cgroup names the process's cgroup in each hierarchy, and /proc/self/mountinfo says
// which subtree of a hierarchy is mounted where: see cgroups(7) and proc(5). A container often sees
// only its own subtree, so the cgroup's name alone does not lead to its folder.

#include "cgroup.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <memory>
#include <string_view>
#include <vector>

#include "../base/parse_number.hpp"

namespace taskgate::detail::platform {
namespace {

enum class cgroup_version : std::uint8_t { v1, v2 };

struct cgroup_mount {
    cgroup_version version;
    std::string subtree;
    std::string folder;
};

/// Empty if the file cannot be read.
std::string read_file(const std::string& path) {
    // Not a stream, whose descriptor would leak into a program that another thread starts.
    const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file{std::fopen(path.c_str(), "re"),
                                                               std::fclose};
    std::string text;
    if (!file) return text;
    std::array<char, 4096> block{};
    while (const std::size_t size = std::fread(block.data(), 1, block.size(), file.get())) {
        text.append(block.data(), size);
    }
    return text;
}

/// The parts of `text` that are not empty.
std::vector<std::string> split(std::string_view text, const char* separators) {
    std::vector<std::string> parts;
    while (!text.empty()) {
        const std::string_view part = text.substr(0, text.find_first_of(separators));
        if (!part.empty()) parts.emplace_back(part);
        text.remove_prefix(std::min(part.size() + 1, text.size()));
    }
    return parts;
}

/// 0 unless all of `text` is a number that fits, so also for "max" and "-1", which mean no quota.
std::uint64_t number_or_zero(std::string_view text, int base = 10) {
    return parse_number<std::uint64_t>(text, base).value_or(0);
}

bool names_cpu(std::string_view controllers) {
    return std::ranges::count(split(controllers, ","), "cpu") > 0;
}

/// mountinfo writes a space, tab, newline or backslash as a backslash and three octal digits.
std::string unescape_mount_path(std::string path) {
    for (std::size_t i = 0; i + 3 < path.size(); ++i) {
        if (path[i] != '\\') continue;
        const std::uint64_t code = number_or_zero(path.substr(i + 1, 3), 8);
        if (code != 0) path.replace(i, 4, 1, static_cast<char>(code));
    }
    return path;
}

/// The mounts that may hold CPU quotas. A line reads
/// `id parent device subtree folder options [tags...] - type [source] options`.
std::vector<cgroup_mount> cpu_mounts(std::string_view mountinfo) {
    std::vector<cgroup_mount> mounts;
    for (const std::string& line : split(mountinfo, "\n")) {
        const std::size_t dash = line.find(" - cgroup");
        if (dash == std::string::npos) continue;
        const auto mount = split(line.substr(0, dash), " ");
        const auto filesystem = split(line.substr(dash + 3), " ");
        const bool v1 = filesystem.front() == "cgroup" && names_cpu(filesystem.back());
        if (mount.size() < 6 || (!v1 && filesystem.front() != "cgroup2")) continue;
        mounts.push_back({v1 ? cgroup_version::v1 : cgroup_version::v2,
                          unescape_mount_path(mount[3]), unescape_mount_path(mount[4])});
    }
    return mounts;
}

/// The process's cgroup. A line reads `id:controllers:path`, and the path may hold colons.
std::optional<std::string> own_cgroup(std::string_view memberships, cgroup_version version) {
    for (const std::string& line : split(memberships, "\n")) {
        const std::size_t controllers = line.find(':') + 1;
        const std::size_t end = line.find(":/", controllers);
        if (end == std::string::npos) continue;
        if (version == cgroup_version::v1 ? names_cpu(line.substr(controllers, end - controllers))
                                          : line.starts_with("0::")) {
            return line.substr(end + 1);
        }
    }
    return std::nullopt;
}

/// The folders of `cgroup` and of its ancestors under `mount`. None if the mount does not show it.
std::vector<std::string> cgroup_folders(const cgroup_mount& mount, std::string_view cgroup) {
    const auto top = split(mount.subtree, "/");
    const auto path = split(cgroup, "/");
    auto [unmatched, name] = std::ranges::mismatch(top, path);
    if (unmatched != top.end()) return {};
    std::vector<std::string> folders{mount.folder};
    for (; name != path.end(); ++name) {
        if (*name == "..") return {};  // the process is outside its cgroup namespace
        folders.push_back(folders.back() + '/' + *name);
    }
    return folders;
}

std::optional<std::size_t> cpus_allowed_by(const std::string& folder, cgroup_version version) {
    const auto words =
        split(version == cgroup_version::v2 ? read_file(folder + "/cpu.max")
                                            : read_file(folder + "/cpu.cfs_quota_us") + ' ' +
                                                  read_file(folder + "/cpu.cfs_period_us"),
              " \n");
    if (words.size() != 2) return std::nullopt;
    const std::uint64_t quota = number_or_zero(words[0]);
    const std::uint64_t period = number_or_zero(words[1]);
    if (quota == 0 || period == 0) return std::nullopt;
    return std::min<std::uint64_t>((quota - 1) / period + 1, SIZE_MAX);
}

}  // namespace

std::optional<std::size_t> cgroup_cpu_quota(const std::string& root) noexcept try {
    const std::string memberships = read_file(root + "/proc/self/cgroup");
    std::optional<std::size_t> least;
    // A hybrid system mounts both versions. Only the one with the CPU controller has quota files.
    for (const cgroup_mount& mount : cpu_mounts(read_file(root + "/proc/self/mountinfo"))) {
        const std::optional<std::string> cgroup = own_cgroup(memberships, mount.version);
        if (!cgroup) continue;
        for (const std::string& folder : cgroup_folders(mount, *cgroup)) {
            const std::optional<std::size_t> cpus = cpus_allowed_by(root + folder, mount.version);
            if (cpus && (!least || *cpus < *least)) least = cpus;
        }
    }
    return least;
} catch (const std::exception&) {  // out of memory
    return std::nullopt;
}

}  // namespace taskgate::detail::platform
