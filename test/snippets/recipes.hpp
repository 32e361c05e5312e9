#pragma once

// The names that docs/recipes.md makes up.

#include <chrono>
#include <cstddef>
#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include <taskgate/gate.hpp>

struct Rows {};
struct Bytes {};
struct Image {};
struct Request {
    std::string tenant;
};
struct Reply {
    int status;
    std::chrono::seconds retry_after;
    int tokens;
};
struct Event {
    int account;
};
struct Query {};
struct Connection {
    explicit Connection(const std::string& url);
    Rows run(const Query& which);
};
struct File {
    std::size_t size;
    int parts;
};
struct Directory {
    std::vector<Directory> children;
};
struct Url {
    std::string host;
};
struct Client {
    template <class Callback>
    void send(const Request& /*request*/, Callback on_reply) {
        on_reply(Reply{});
    }
};
struct Settings {
    int workers;
    int per_tenant;
    int per_second;
};

extern taskgate::gate limit;
extern std::string path;
extern std::string database_url;
extern std::vector<Event> events;
extern std::vector<File> files;
extern std::vector<Request> requests;
extern std::vector<Url> urls;
extern Request request;
extern Client client;
extern Query query;
extern Query nightly_report;
extern Settings settings;

std::vector<std::string> read_chunks(const std::string& from);
Rows parse(const std::string& chunk);
bool write(const Rows& rows);
Bytes download(const Url& url);
Image decode(const Bytes& bytes);
void save(const Image& image);
Bytes read_part(const File& file, int part);
void put_part(std::stop_token stop, const Bytes& part);
Image make_thumbnail(const std::string& name);
Reply ask(const Request& what);
int estimate_tokens(const Request& of);
void handle(const Request& what);
void apply_event(const Event& event);
std::size_t size_of_files(const Directory& directory);
void store(const Reply& reply);
void fetch(const Url& url);
void process(const File& file);
Rows run(const Query& which);
void respond(const Rows& rows);
void respond_busy();
Reply call_service(std::stop_token stop, const Request& with);
