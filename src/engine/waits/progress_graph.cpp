#include "progress_graph.hpp"

#include <algorithm>
#include <utility>

namespace taskgate::detail {

progress_graph::node progress_graph::add(needs kind) {
    nodes_.push_back({kind});
    return nodes_.size() - 1;
}

void progress_graph::add_dependency(node of, node on, link kind) {
    edges_.push_back({of, on, kind, nodes_[of].first_dependency, nodes_[on].first_dependant});
    nodes_[of].first_dependency = nodes_[on].first_dependant = edges_.size() - 1;
    ++nodes_[of].unmet;
}

void progress_graph::set_moving(node moving) {
    if (!std::exchange(nodes_[moving].is_moving, true)) newly_moving_.push_back(moving);
    if (is_solved_) propagate();
}

void progress_graph::solve() {
    for (node each = 0; each < nodes_.size(); ++each) {
        if (nodes_[each].unmet == 0) set_moving(each);
    }
    is_solved_ = true;
    propagate();
}

void progress_graph::propagate() {
    while (!newly_moving_.empty()) {
        const node moving = newly_moving_.back();
        newly_moving_.pop_back();
        for (std::size_t at = nodes_[moving].first_dependant; at != none;
             at = edges_[at].next_dependant) {
            node_data& dependant = nodes_[edges_[at].of];
            const bool is_met = --dependant.unmet == 0 || dependant.kind == needs::any;
            if (is_met && !std::exchange(dependant.is_moving, true)) {
                newly_moving_.push_back(edges_[at].of);
            }
        }
    }
}

/// Tarjan's search for strongly connected components, up to the first that it completes.
std::vector<progress_graph::node> progress_graph::knot_from(node start) {
    struct step {
        std::size_t place;
        std::size_t lowest_reached;
        std::size_t next_edge;
    };
    std::vector<node> seen;
    std::vector<step> path;
    const auto enter = [&](node next) {
        path.push_back({seen.size(), seen.size(), nodes_[next].first_dependency});
        seen.push_back(next);
        nodes_[next].in_path = seen.size() - 1;
    };
    for (enter(start);
         path.back().next_edge != none || path.back().lowest_reached < path.back().place;) {
        step& last = path.back();
        if (last.next_edge == none) {
            const std::size_t reached = last.lowest_reached;
            path.pop_back();
            path.back().lowest_reached = std::min(path.back().lowest_reached, reached);
            continue;
        }
        const node on =
            edges_[std::exchange(last.next_edge, edges_[last.next_edge].next_dependency)].on;
        if (!is_stuck(on)) continue;
        last.lowest_reached = std::min(last.lowest_reached, nodes_[on].in_path);
        if (nodes_[on].in_path == none) enter(on);
    }
    for (const node each : seen) nodes_[each].in_path = none;
    seen.erase(seen.begin(), seen.begin() + static_cast<std::ptrdiff_t>(path.back().place));
    return seen;
}

std::vector<progress_graph::node> progress_graph::cycle_from(node start) {
    std::vector<node> path;
    node at = start;
    while (nodes_[at].in_path == none) {
        nodes_[at].in_path = path.size();
        path.push_back(at);
        std::size_t& next = nodes_[at].first_dependency;  // what moves will not be stuck again
        while (!is_stuck(edges_[next].on)) next = edges_[next].next_dependency;
        const edge* step = &edges_[next];
        while (step->kind != link::direct || !is_stuck(step->on)) {
            step = &edges_[step->next_dependency];
        }
        at = step->on;
    }
    const auto lead_in = static_cast<std::ptrdiff_t>(nodes_[at].in_path);
    for (const node each : path) nodes_[each].in_path = none;
    path.erase(path.begin(), path.begin() + lead_in);
    return path;
}

}  // namespace taskgate::detail
