#!/usr/bin/env python3
"""A common mistake gives a short error, on the user's own line, that names its cause.

Usage: mistakes.py [COMPILER...]
"""

import re
from itertools import product

from compiler import check_all, named_compilers

# g++ takes about 8 lines. clang also explains each overload that it passed over.
MOST_LINES = 32

PRELUDE = """
#include <taskgate/taskgate.hpp>
int twice(int);
void append(std::string&);
void consume(std::unique_ptr<int>);
void ignore(int);
struct widget { void draw(); };
extern taskgate::gate limit;
extern taskgate::group batch;
extern std::string text;
extern std::unique_ptr<int> owned;
extern std::vector<int> numbers;
"""

ARGUMENTS = "taskgate: the callable does not match its arguments"
ITEMS = "taskgate: needs an input range and a callable"
LIMIT = "taskgate: a limit is an integer"
PINNED = "taskgate: a gate is neither copied nor moved"

# The mistake, its correction, and what the error must say.
MISTAKES = [
    ("limit.submit(twice)", "limit.submit(twice, 1)", ARGUMENTS),
    ("limit.submit(twice, text)", "limit.submit(twice, 1)", ARGUMENTS),
    ("limit.submit(twice(1))", "limit.submit(twice, 1)", ARGUMENTS),
    ("limit(twice, 1, 2)", "limit(twice, 1)", ARGUMENTS),
    ("limit.spawn(append, text)", "limit.spawn(append, std::ref(text))", "std::ref"),
    ("limit.post(consume, owned)", "limit.post(consume, std::move(owned))", "std::move"),
    ("limit.post(&widget::draw)", "limit.post(&widget::draw, widget{})", ARGUMENTS),
    (
        "limit.post([](int, std::stop_token) {}, 1)",
        "limit.post([](std::stop_token, int) {}, 1)",
        ARGUMENTS,
    ),
    ("limit.try_submit(twice)", "limit.try_submit(twice, 1)", ARGUMENTS),
    ("limit.try_spawn(twice)", "limit.try_spawn(twice, 1)", ARGUMENTS),
    ("limit.try_post(twice)", "limit.try_post(twice, 1)", ARGUMENTS),
    ("limit.with({}).submit(twice)", "limit.with({}).submit(twice, 1)", ARGUMENTS),
    ("batch.post(twice)", "batch.post(twice, 1)", ARGUMENTS),
    ("taskgate::limit_function(twice, 2)(text)", "taskgate::limit_function(twice, 2)(1)", ARGUMENTS),
    ("limit.map(numbers, append)", "limit.map(numbers, twice)", ITEMS),
    ("limit.map(twice, numbers)", "limit.map(numbers, twice)", ITEMS),
    ("limit.map_settled(numbers, append)", "limit.map_settled(numbers, twice)", ITEMS),
    ("limit.for_each(3, twice)", "limit.for_each(numbers, twice)", ITEMS),
    ("(void)limit.stream(numbers, append)", "(void)limit.stream(numbers, twice)", ITEMS),
    ("(void)limit.stream(numbers, ignore)", "limit.for_each(numbers, ignore)", "use for_each"),
    ("taskgate::gate half{2.5}", "taskgate::gate two{2}", LIMIT),
    ("taskgate::gate flag{true}", "taskgate::gate one{1}", LIMIT),
    ("taskgate::gate half{{.concurrency = 2.5}}", "taskgate::gate two{{.concurrency = 2}}", LIMIT),
    ("limit.set_concurrency(2.5)", "limit.set_concurrency(2)", LIMIT),
    ("taskgate::gate copy = limit", "taskgate::gate& same = limit", PINNED),
    ("auto later = [copy = std::move(limit)] {}", "auto later = [&same = limit] {}", PINNED),
]


def check(compiler, wrong, cause):
    result = compiler.run(f"void mistake() {{ {wrong}; }}")
    said = result.stderr
    if result.returncode == 0:
        return f"{compiler.name} accepts `{wrong}`"
    if cause not in said:
        return f'{compiler.name} does not say "{cause}" of `{wrong}`:\n{said}'
    if re.search(r"^/.*: error: ", said, re.MULTILINE):
        return f"{compiler.name} blames a header for `{wrong}`:\n{said}"
    if said.count("\n") > MOST_LINES:
        return f"{compiler.name} says too much of `{wrong}`:\n{said}"
    return None


compilers = named_compilers()
corrections = "\n".join(f"{{ {right}; }}" for _, right, _ in MISTAKES)
for each in compilers:
    each.precompile(PRELUDE)
    if errors := each.errors(f"void corrected() {{ {corrections} }}"):
        raise SystemExit(f"A correction does not compile with {errors}")

cases = [(each, wrong, cause) for each, (wrong, _, cause) in product(compilers, MISTAKES)]
check_all("mistakes", check, cases)
