// A cluster of three primaries, each with a replica.

#include <algorithm>
#include <array>

#include "crowd.hpp"

namespace {

struct cluster_node {
    local::server_port bus;
    local::redis_server server{{"--cluster-enabled", "yes", "--cluster-port",
                                std::to_string(bus.number()), "--cluster-node-timeout", "1000",
                                "--repl-diskless-sync-delay", "0", "--repl-ping-replica-period",
                                "1"}};
    std::string id = ask(server, {"CLUSTER", "MYID"})->str;

    [[nodiscard]] std::string port() const { return std::to_string(server.number()); }
};

struct in_cluster : fixture {
    std::array<cluster_node, 6> nodes;
    /// The primary that has the limit's hash slot, its replica, and another primary.
    cluster_node& owner = nodes[0];
    cluster_node& replica = nodes[3];
    cluster_node& neighbour = nodes[1];
    std::string hash_slot =
        std::to_string(::ask(owner.server, {"CLUSTER", "KEYSLOT", key("state")})->integer);

    in_cluster() {
        lease = short_lease;
        url = owner.server.url();
        // The owner has all slots but two, and the limit's is not one of those.
        ::ask(nodes[0].server, {"CLUSTER", "ADDSLOTSRANGE", "2", "16383"});
        ::ask(nodes[1].server, {"CLUSTER", "ADDSLOTS", "0"});
        ::ask(nodes[2].server, {"CLUSTER", "ADDSLOTS", "1"});
        for (const cluster_node& node : nodes) {
            for (const cluster_node& other : nodes) {
                if (&other >= &node) break;
                ::ask(node.server, {"CLUSTER", "MEET", "127.0.0.1", other.port(),
                                    std::to_string(other.bus.number())});
            }
        }
        REQUIRE(all_see(1));
        for (std::size_t i = 0; i < 3; ++i) {
            ::ask(nodes[i + 3].server, {"CLUSTER", "REPLICATE", nodes[i].id});
        }
        REQUIRE(all_see(2));
        REQUIRE(eventually([&] { return in_sync(replica.server); }));
    }

    /// Does every node come to serve, and to know of this many copies of the limit's slot?
    [[nodiscard]] bool all_see(std::size_t copies) const {
        const auto sees = [&](const cluster_node& node) {
            const std::string known = ::ask(node.server, {"CLUSTER", "NODES"})->str;
            return has(::ask(node.server, {"CLUSTER", "INFO"})->str, "cluster_state:ok") &&
                   std::ranges::all_of(nodes,
                                       [&](const auto& each) { return has(known, each.id); }) &&
                   ::ask(node.server, {"CLUSTER", "REPLICAS", owner.id})->elements == copies - 1;
        };
        return eventually([&] { return std::ranges::all_of(nodes, sees); });
    }

    void move_key_to_neighbour(const char* suffix) const {
        ::ask(owner.server, {"MIGRATE", "127.0.0.1", neighbour.port(), key(suffix), "0", "5000"});
    }
};

}  // namespace

TEST_CASE_FIXTURE(in_cluster, "every node's address leads to the one limit") {
    std::vector<local::process> busy;
    for (const cluster_node& node : nodes) {
        url = node.server.url();
        busy.push_back(worker("churn", static_cast<int>(busy.size())));
    }
    CHECK(all_advance(nodes.size(), 40));
    size = 2;
    CHECK_THROWS_AS((void)join(), redis::size_mismatch);
    CHECK_NOTHROW(redis::resize(url, name, 1));
    finish(busy);
    CHECK(seen->tasks.peak == 1);
    CHECK(seen->tokens_out_of_order == 0);
}

TEST_CASE_FIXTURE(in_cluster, "a cluster's failover fails no waiting task") {
    crowd tasks{*this};
    SUBCASE("when it is planned") { ::ask(replica.server, {"CLUSTER", "FAILOVER"}); }
    SUBCASE("when the only node in the URL dies") { owner.server.kill(); }
    CHECK(tasks.arrives_at(replica.server));
    tasks.check_all_served();
}

TEST_CASE_FIXTURE(in_cluster, "resharding fails no waiting task") {
    crowd tasks{*this};
    ::ask(neighbour.server, {"CLUSTER", "SETSLOT", hash_slot, "IMPORTING", owner.id});
    ::ask(owner.server, {"CLUSTER", "SETSLOT", hash_slot, "MIGRATING", neighbour.id});
    move_key_to_neighbour("state");
    REQUIRE(eventually([&] { return outages == 2; }));
    move_key_to_neighbour("leases");
    move_key_to_neighbour("queue");
    for (const cluster_node* node : {&neighbour, &owner}) {
        ::ask(node->server, {"CLUSTER", "SETSLOT", hash_slot, "NODE", neighbour.id});
    }
    CHECK(tasks.arrives_at(neighbour.server));
    tasks.check_all_served();
}
