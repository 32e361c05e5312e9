// What can be submitted, and how it is stored.

#include <array>
#include <cstdint>
#include <map>
#include <type_traits>

#include <taskgate/limit_function.hpp>

#include "support.hpp"

using namespace support;

namespace {

struct account {
    int balance = 10;
    int deposit(int amount) { return balance += amount; }
};

/// Counts its copies, and throws from them or from its moves when told to.
struct fragile {
    struct controls {
        std::atomic<int> copies{0};
        std::atomic<bool> copy_throws{false};
        std::atomic<bool> move_throws{false};
    };

    explicit fragile(controls& with) : control{&with} {}
    fragile(const fragile& other) : control{other.control} {
        if (control->copy_throws) throw std::runtime_error{"copy"};
        ++control->copies;
    }
    // NOLINTNEXTLINE(performance-noexcept-move-constructor)
    fragile(fragile&& other) : control{other.control} {
        if (control->move_throws) throw std::runtime_error{"move"};
    }
    void operator()() const {}

    controls* control;
};

void take_fragile(const fragile& /*argument*/) {}

template <std::size_t Size, std::size_t Alignment>
struct alignas(Alignment) bulky {
    bulky() { bytes.fill(7); }
    bool operator()() const {
        return reinterpret_cast<std::uintptr_t>(this) % Alignment == 0 &&
               std::count(bytes.begin(), bytes.end(), 7) == Size;
    }
    std::array<char, Size> bytes;
};

template <class... Args>
concept submittable =
    requires(gate& limit, Args... args) { limit.submit(std::forward<Args>(args)...); };

}  // namespace

static_assert(submittable<int (*)(int), int>);
static_assert(!submittable<int (*)(int)>);
static_assert(!submittable<int (*)(int), std::string>);
static_assert(!submittable<void (*)(int&), int&>, "a reference needs std::ref");
static_assert(!submittable<void (*)(std::unique_ptr<int>), std::unique_ptr<int>&>);

TEST_CASE("functions, std::function and member pointers are all tasks") {
    account savings;
    const gate limit{1};
    CHECK(limit.submit(&twice, 2).get() == 4);
    CHECK(limit.submit(std::function<int(int)>{twice}, 3).get() == 6);
    CHECK(limit.submit(&account::deposit, &savings, 5).get() == 15);
    CHECK(limit.spawn(&account::deposit, std::ref(savings), 5).get() == 20);
    CHECK(limit.spawn(&account::deposit, savings, 5).get() == 25);
    CHECK(limit.spawn(&account::balance, &savings).get() == 20);
}

TEST_CASE("callables, arguments and results may be move-only") {
    const gate limit{either_way({.concurrency = 2})};
    const auto adder = [] {
        return [own = std::make_unique<int>(40)](std::unique_ptr<int> other) mutable {
            *own += *other;
            return std::move(own);
        };
    };
    CHECK(*limit.submit(adder(), std::make_unique<int>(1)).get() == 41);
    CHECK(*limit.spawn(adder(), std::make_unique<int>(2)).get() == 42);
    CHECK(*limit.with({.priority = 1}).spawn(adder(), std::make_unique<int>(3)).get() == 43);

    std::packaged_task<int(int)> packaged{twice};
    auto result = packaged.get_future();
    limit.post(std::move(packaged), 4);
    CHECK(result.get() == 8);
}

TEST_CASE("an argument may be a container of its own type, and is then copied for retries") {
    struct tree : std::map<std::string, tree> {};
    tree root;
    root["branch"]["leaf"];
    const auto branches = [](const tree& given) { return given.size(); };
    CHECK(gate{1}.with({.retry = {.attempts = 2}}).spawn(branches, root).get() == 1);
}

TEST_CASE("a task may return a reference") {
    int target = 0;
    const auto refer = [&]() -> int& { return target; };
    const gate limit{1};
    CHECK(&limit.submit(refer).get() == &target);
    CHECK(&limit.spawn(refer).get() == &target);
}

TEST_CASE("arguments are copied at submission, unless they are wrapped in std::ref") {
    gate limit{1};
    limit.pause();
    std::string text = "before";
    const auto echo = [](const std::string& given) { return given; };
    auto copied = limit.spawn(echo, text);
    auto referred = limit.spawn(echo, std::cref(text));
    text = "after";
    limit.resume();
    CHECK(copied.get() == "before");
    CHECK(referred.get() == "after");
}

TEST_CASE("an lvalue is copied once and an rvalue never") {
    fragile::controls control;
    const fragile original{control};
    const gate limit{1};
    limit.submit(fragile{control}).get();
    limit.with({.priority = 1}).submit(take_fragile, fragile{control}).get();
    CHECK(control.copies == 0);
    limit.submit(original).get();
    limit.with({.priority = 1}).submit(take_fragile, original).get();
    CHECK(control.copies == 2);
}

TEST_CASE("a callable is called as an rvalue, as std::async calls it") {
    struct once {
        int operator()() && { return 1; }
    };
    CHECK(gate{1}.submit(once{}).get() == 1);
}

TEST_CASE("a stop token is added only if the plain arguments do not fit") {
    const gate limit{1};
    const auto leading = [](const std::stop_token& stop, int number) {
        return stop.stop_possible() && !stop.stop_requested() ? number : 0;
    };
    const auto defaulted = [](const std::stop_token& stop = {}) { return stop.stop_possible(); };
    CHECK(limit.spawn(leading, 5).get() == 5);
    CHECK(limit.spawn(leading, std::stop_token{}, 5).get() == 0);
    CHECK_FALSE(limit.spawn(defaulted).get());
    CHECK(limit.spawn([](auto... given) { return sizeof...(given); }, 1).get() == 1);
}

TEST_CASE("large and over-aligned callables and results arrive whole") {
    const gate limit{either_way({.concurrency = 2})};
    for (int round = 0; round < 10; ++round) {
        CHECK(limit.spawn(bulky<200, 16>{}).get());
        CHECK(limit.spawn(bulky<8, 32>{}).get());
        CHECK(limit.spawn(bulky<100'000, 1>{}).get());
        CHECK(limit.submit(bulky<64, 4096>{}).get());
        CHECK(limit.spawn([] { return bulky<64, 128>{}; }).get()());
    }
}

TEST_CASE("an empty callable is refused with invalid_argument") {
    gate limit{{.concurrency = 1, .max_pending = 1}};
    const auto names_it = doctest::Contains{"empty"};
    using refused = std::invalid_argument;
    CHECK_THROWS_WITH_AS(limit.submit(job{}), names_it, refused);
    CHECK_THROWS_WITH_AS(limit.spawn(job{}), names_it, refused);
    CHECK_THROWS_WITH_AS(limit.post(job{}), names_it, refused);
    CHECK_THROWS_WITH_AS(limit.try_post(job{}), names_it, refused);
    CHECK_THROWS_AS(limit.submit(static_cast<int (*)(int)>(nullptr), 1), refused);
    CHECK_THROWS_AS(limit.for_each(numbers(1), std::function<void(int)>{}), refused);
    CHECK_THROWS_AS(static_cast<void>(taskgate::limit_function(job{}, 1)), refused);
    CHECK(limit.stats().submitted == 0);
}

#ifdef __cpp_lib_move_only_function
TEST_CASE("a std::move_only_function runs, and an empty one is refused with invalid_argument") {
    using function = std::move_only_function<int(int) const>;
    const gate limit{1};
    function add_seven = [seven = std::make_unique<int>(7)](int number) { return number + *seven; };
    CHECK(limit.map(numbers(2), add_seven) == std::vector{7, 8});
    CHECK(limit.submit(std::move(add_seven), 2).get() == 9);

    CHECK_THROWS_AS(limit.submit(function{}, 1), std::invalid_argument);
    CHECK_THROWS_AS(limit.map(numbers(1), function{}), std::invalid_argument);
    CHECK(limit.stats().submitted == 3);
}
#endif

TEST_CASE("a copy or move that throws at submission reaches the caller and costs no room") {
    fragile::controls control;
    control.copy_throws = control.move_throws = true;
    const fragile original{control};
    gate limit{{.concurrency = 1, .max_pending = 1, .per_key = 1}};
    taskgate::group members{limit};
    for (int round = 0; round < 3; ++round) {
        CHECK_THROWS_WITH(limit.submit(original), "copy");
        CHECK_THROWS_WITH(limit.submit(fragile{control}), "move");
        CHECK_THROWS_WITH(limit.try_submit(original), "copy");
        CHECK_THROWS_WITH(limit.with({.key = 1}).submit(take_fragile, original), "copy");
        CHECK_THROWS_WITH(members.post(original), "copy");
    }
    members.wait();
    CHECK(limit.stats().submitted == 0);
    CHECK(limit.try_post(nothing));
    CHECK(outcome(limit.with({.key = 1}).submit(nothing)) == "ok");
}

TEST_CASE("a result whose move throws settles its future with that exception") {
    fragile::controls control;
    control.move_throws = true;
    gate limit{1};
    const auto make = [&] { return fragile{control}; };
    CHECK(outcome(limit.submit(make)) == "move");
    CHECK(outcome(limit.spawn(make)) == "move");
    CHECK_THROWS_WITH(limit.map(numbers(9), [&](int /*item*/) { return make(); }), "move");
    check_all_slots_work(limit, 1);
}

TEST_CASE("an argument whose copy throws for an attempt fails only that attempt") {
    fragile::controls control;
    control.copy_throws = true;
    const gate limit{1};
    const auto retrying = limit.with({.retry = {.attempts = 2, .backoff = 0s}});
    CHECK(outcome(retrying.submit(take_fragile, fragile{control})) == "ok");
}

TEST_CASE("a limited function runs at most its limit at once, and copies share the limit") {
    latch released;
    gauge running;
    const auto original = taskgate::limit_function(
        [&](int number) {
            running.add(1);
            released.wait();
            running.add(-1);
            return twice(number);
        },
        2);
    const std::function<std::future<int>(int)> copy = original;
    std::array results{original(1), copy(2), original(3), copy(4)};
    wait_until([&] { return running.level() >= 2; });
    CHECK(stays_unready(results[2]));
    released.count_down();
    CHECK(taskgate::get_all(results) == std::vector{2, 4, 6, 8});
    CHECK(running.peak() == 2);
}

TEST_CASE("destroying a limited function does not block, and its calls still run") {
    latch released;
    std::vector<std::future<int>> results;
    {
        const auto next = taskgate::limit_function(
            [&released, count = std::make_unique<int>(0)] {
                released.wait();
                return ++*count;
            },
            either_way({.concurrency = 1}));
        for (int i = 0; i < 3; ++i) results.push_back(next());
    }
    released.count_down();
    CHECK(taskgate::get_all(results) == std::vector{1, 2, 3});
}

TEST_CASE("a limited function passes on failures and refuses a bad limit") {
    CHECK(outcome(taskgate::limit_function(failing("boom"), 1)()) == "boom");
    CHECK_THROWS_WITH_AS(static_cast<void>(taskgate::limit_function(nothing, 0)),
                         doctest::Contains{"concurrency"}, std::invalid_argument);
}
