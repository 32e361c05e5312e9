// rediss://, against a server with certificates of the test's own.

#include "../fixture.hpp"
#include "certificates.hpp"

namespace {

struct over_tls : fixture {
    certificates files;
    local::server_port secure_port;
    local::redis_server secure{files.settings(secure_port)};
    redis::tls_options tls{.ca_file = files.certificate("ca")};

    over_tls() { aim_at("rediss://localhost"); }

    void aim_at(const std::string& start) {
        url = start + ':' + std::to_string(secure_port.number());
    }

    [[nodiscard]] std::shared_ptr<taskgate::shared_limit> connect() const {
        return redis::limit(
            url, name, {.concurrency = 1, .lease = short_lease, .give_up_after = 5s, .tls = tls});
    }
    [[nodiscard]] std::string refusal() const {
        return message_of<redis::refused>([&] { (void)connect(); });
    }
};

}  // namespace

TEST_CASE_FIXTURE(over_tls, "a limit works over TLS, also after a restart") {
    aim_at("VALKEYS://localhost");
    taskgate::gate holder = gate_on(connect());
    taskgate::gate other = gate_on(connect());
    running_task task{holder};
    auto next = other.submit(redis::fencing_token);
    secure.kill();
    secure.start();
    task.end();
    CHECK(next.get() > task.token());
    CHECK_NOTHROW(redis::resize(url, name, 2, tls));
    CHECK(refusals == 0);
}

TEST_CASE_FIXTURE(over_tls, "a server that cannot prove its name never hears the password") {
    aim_at("rediss://:hunter2@localhost");
    const char* cause = "certificate";
    SUBCASE("its authority is not the system's") { tls = {}; }
    SUBCASE("its authority is not the one given") { tls.ca_file = files.certificate("stranger"); }
    SUBCASE("its certificate has another name") {
        tls.server_name = "cache.invalid";
        cause = "not trusted for cache.invalid";
    }
    SUBCASE("its certificate lacks its address") {
        aim_at("rediss://:hunter2@127.0.0.1");
        cause = "IP address mismatch";
    }
    const std::string message = refusal();
    CAPTURE(message);
    CHECK(has(message, cause));
    CHECK_FALSE(has(message, "hunter2"));
    CHECK_FALSE(has(::ask(secure, {"INFO", "commandstats"})->str, "cmdstat_auth"));
}

TEST_CASE_FIXTURE(over_tls, "server_name lets an address stand for the certificate's name") {
    aim_at("rediss://127.0.0.1");
    tls.server_name = "localhost";
    CHECK(gate_on(connect()).try_acquire_for(30s).has_value());
}

TEST_CASE_FIXTURE(over_tls, "a server that asks for a client certificate takes only a good one") {
    ::ask(secure, {"CONFIG", "SET", "tls-auth-clients", "yes"});
    CHECK(has(refusal(), "certificate required"));
    tls.cert_file = files.certificate("stranger");
    tls.key_file = files.key("stranger");
    CHECK(has(refusal(), "unknown ca"));
    tls.cert_file = files.certificate("client");
    tls.key_file = files.key("client");
    CHECK(gate_on(connect()).try_acquire_for(30s).has_value());
}

TEST_CASE_FIXTURE(over_tls, "a bad file is refused by its option's name") {
    const auto complaint = [&](const redis::tls_options& tried) {
        tls = tried;
        return message_of<std::invalid_argument>([&] { (void)connect(); });
    };
    const std::string client = files.certificate("client");
    CHECK(has(complaint({.ca_file = files.certificate("gone")}), "No such file"));
    CHECK(has(complaint({.ca_file = files.key("ca")}), "tls.ca_file"));
    CHECK(has(complaint({.cert_file = files.key("client")}), "tls.cert_file"));
    CHECK(has(complaint({.cert_file = client}), "tls.key_file"));
    CHECK(has(complaint({.cert_file = client, .key_file = files.key("ca")}), "tls.key_file"));
    CHECK(has(complaint({.key_file = files.key("client")}), "needs a tls.cert_file"));
}

TEST_CASE_FIXTURE(over_tls, "plain text to a TLS port is told what to use") {
    CHECK(has(message_of<redis::unreachable>([&] { redis::resize(secure_port.url(), name, 1); }),
              "use rediss://"));
}
