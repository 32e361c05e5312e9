#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace taskgate::detail {

/// Works out which of some things that depend on each other can still make progress, in time linear
/// in their number. Those that remain are stuck, and each of them leads to a cycle.
class progress_graph {
public:
    using node = std::size_t;
    /// A node without dependencies can make progress either way.
    enum class needs : bool { all, any };
    /// A cycle follows only direct dependencies. A node that can be stuck must have one.
    enum class link : bool { direct, indirect };

    [[nodiscard]] node add(needs kind);
    /// Only before `solve`.
    void add_dependency(node of, node on, link kind = link::direct);
    /// Says that `moving` makes progress whatever it depends on.
    void set_moving(node moving);
    /// After this, `set_moving` takes effect at once.
    void solve();

    [[nodiscard]] bool is_stuck(node which) const noexcept { return !nodes_[which].is_moving; }
    /// Stuck nodes that `start` leads to, which all lead to each other and to no other stuck node.
    [[nodiscard]] std::vector<node> knot_from(node start);
    /// The nodes of a cycle that the stuck node `start` leads to, each depending on the next.
    [[nodiscard]] std::vector<node> cycle_from(node start);

    [[nodiscard]] std::size_t size() const noexcept { return nodes_.size() + edges_.size(); }

private:
    static constexpr std::size_t none = SIZE_MAX;

    struct node_data {
        needs kind;
        bool is_moving = false;
        /// Dependencies that are not known to move.
        std::size_t unmet = 0;
        std::size_t first_dependency = none;
        std::size_t first_dependant = none;
        /// Its place among those that the current search has seen.
        std::size_t in_path = none;
    };
    /// It is in a chain for each of its ends.
    struct edge {
        node of;
        node on;
        link kind;
        std::size_t next_dependency;
        std::size_t next_dependant;
    };

    void propagate();

    std::vector<node_data> nodes_;
    std::vector<edge> edges_;
    std::vector<node> newly_moving_;
    bool is_solved_ = false;
};

}  // namespace taskgate::detail
