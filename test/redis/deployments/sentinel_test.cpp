// A primary and a replica, watched by Sentinels.

#include <array>

#include "certificates.hpp"
#include "crowd.hpp"

namespace {

std::string place_of(const local::port& server) {
    return "127.0.0.1:" + std::to_string(server.number());
}

struct sentinel : local::redis_server {
    explicit sentinel(const local::port& primary, std::vector<std::string> settings = {})
        : redis_server{as_sentinel(std::move(settings))} {
        ask(*this,
            {"SENTINEL", "MONITOR", "app", "127.0.0.1", std::to_string(primary.number()), "1"});
        ask(*this, {"SENTINEL", "SET", "app", "down-after-milliseconds", "1500"});
    }

    static std::vector<std::string> as_sentinel(std::vector<std::string> settings) {
        settings.emplace_back("--sentinel");
        return settings;
    }

    [[nodiscard]] bool can_fail_over() const {
        const auto replicas = ask(*this, {"SENTINEL", "REPLICAS", "app"});
        if (replicas->elements != 1) return false;
        const auto fields = redis::detail::elements_of(*replicas->element[0]);
        return std::ranges::any_of(
            fields, [](const redisReply* field) { return redis::detail::text_of(*field) == "ok"; });
    }
};

struct replicated : fixture {
    local::redis_server replica;

    replicated() {
        lease = short_lease;
        ask({"CONFIG", "SET", "repl-diskless-sync-delay", "0"});
        ::ask(replica, {"REPLICAOF", "127.0.0.1", std::to_string(server.number())});
        REQUIRE(eventually([&] { return in_sync(replica); }));
    }
};

}  // namespace

TEST_CASE_FIXTURE(replicated, "a Sentinel's failover fails no waiting task") {
    const local::port dead;
    const sentinel guide{server};
    REQUIRE(eventually([&] { return guide.can_fail_over(); }));
    url = "redis+sentinel://" + place_of(dead) + ',' + place_of(guide) + "/app";
    crowd tasks{*this};

    SUBCASE("when the primary dies") { server.kill(); }
    SUBCASE("when the old primary goes on serving") {
        // So the Sentinel can neither demote it nor drop its clients.
        ask({"ACL", "SETUSER", "default", "-slaveof", "-replicaof", "-client", "-multi", "-exec"});
        ::ask(guide, {"SENTINEL", "FAILOVER", "app"});
    }
    CHECK(tasks.arrives_at(replica));
    tasks.check_all_served();
}

TEST_CASE_FIXTURE(fixture, "when its Sentinel dies a client turns to the next") {
    sentinel first{server};
    const sentinel second{server};
    url = "redis+sentinel://" + place_of(first) + ',' + place_of(second) + "/app";
    taskgate::gate limit = gate_on(open(2));
    const running_task task{limit};
    first.kill();
    CHECK(eventually([&] { return has(::ask(second, {"CLIENT", "LIST"})->str, " sub=2 "); }));
    CHECK(limit.submit(redis::fencing_token).get() > task.token());
    CHECK(outages == 0);
}

TEST_CASE_FIXTURE(fixture, "a Sentinel's refusal names its cause") {
    const sentinel guide{server};
    const auto refusal = [&](const char* rest) {
        url = "redis+sentinel://" + place_of(guide) + rest;
        return message_of<redis::refused>([&] { (void)join(); });
    };
    CHECK(has(refusal("/other"), "knows no service \"other\""));
    ::ask(guide, {"ACL", "SETUSER", "default", ">right"});
    CHECK(has(refusal("/app"), "wants a password"));
    CHECK_FALSE(has(refusal("/app?sentinel_password=hunter2"), "hunter2"));
    url = "redis+sentinel://" + place_of(guide) + "/app?sentinel_password=right";
    CHECK_NOTHROW((void)join());
}

TEST_CASE("over TLS, an address that a Sentinel names must prove the URL's host name") {
    const certificates files;
    const local::server_port primary_port;
    const local::server_port guide_port;
    const local::redis_server primary{files.settings(primary_port)};
    const sentinel guide{primary_port, files.settings(guide_port)};
    const taskgate::gate limit{
        {.shared = redis::limit(
             "rediss+sentinel://localhost:" + std::to_string(guide_port.number()) + "/app", "x",
             {.concurrency = 1, .lease = 200ms, .tls = {.ca_file = files.certificate("ca")}})}};
    CHECK(limit.try_acquire_for(30s).has_value());
}
