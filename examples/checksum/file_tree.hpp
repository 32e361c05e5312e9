#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <iterator>
#include <string>
#include <system_error>
#include <vector>

/// A file, or a directory that could not be read.
struct tree_entry {
    std::string path{};
    bool is_directory = false;
    std::error_code error{};
};

/// The regular files under some roots, depth first and in the byte order of their names. Only a
/// root may be a symbolic link. It holds just the directories that it is in.
class file_tree {
public:
    struct iterator {
        using value_type = tree_entry;
        using difference_type = std::ptrdiff_t;

        const tree_entry& operator*() const { return tree->ahead_.back(); }
        iterator& operator++() {
            tree->ahead_.pop_back();
            tree->descend();
            return *this;
        }
        void operator++(int) { ++*this; }
        bool operator==(std::default_sentinel_t /*end*/) const { return tree->ahead_.empty(); }

        file_tree* tree;
    };

    explicit file_tree(const std::vector<std::string>& roots) {
        for (const std::string& root : roots) {
            tree_entry& entry = ahead_.emplace_back();
            entry.path = root == "-" ? "./-" : root;  // sha256sum would check standard input
            entry.is_directory = std::filesystem::is_directory(entry.path, entry.error);
        }
        std::ranges::reverse(ahead_);
        descend();
    }

    iterator begin() { return {this}; }
    [[nodiscard]] std::default_sentinel_t end() const { return {}; }

private:
    void descend() {
        while (!ahead_.empty() && ahead_.back().is_directory && !ahead_.back().error) {
            std::vector<tree_entry> children;
            try {
                for (const auto& child : std::filesystem::directory_iterator{ahead_.back().path}) {
                    if (child.is_symlink()) continue;
                    if (child.is_directory() || child.is_regular_file()) {
                        children.push_back({child.path(), child.is_directory()});
                    }
                }
                ahead_.pop_back();
            } catch (const std::filesystem::filesystem_error& failure) {
                ahead_.back().error = failure.code();
            }
            std::ranges::sort(children, std::ranges::greater{}, &tree_entry::path);
            std::ranges::move(children, std::back_inserter(ahead_));
        }
    }

    std::vector<tree_entry> ahead_;  // the next is last
};
