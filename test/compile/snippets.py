#!/usr/bin/env python3
"""Every ```cpp block in README.md and docs/ compiles.

A block is the body of a function, unless the line before it is `<!-- file scope -->`. It comes
after <taskgate/taskgate.hpp>, the chrono literals, its page's #include lines, and
test/snippets/<page>.hpp, which declares the names that the page makes up.

Usage: snippets.py [COMPILER...]
"""

import re
from itertools import product

from compiler import ROOT, check_all, named_compilers

BLOCK = re.compile(
    r"^(?P<file_scope> *<!-- file scope -->\s*\n)? *```(?:cpp|c\+\+) *\n(?P<code>.*?)^ *```",
    re.MULTILINE | re.DOTALL,
)
INCLUDE = re.compile(r"^ *#include.*$", re.MULTILINE)


def program_of(page):
    text = page.read_text(encoding="utf-8")
    includes, parts, open_namespaces = [], [], 0
    for block in BLOCK.finditer(text):
        line = text.count("\n", 0, block.start("code")) + 1
        includes += INCLUDE.findall(block["code"])
        code = f'#line {line} "{page}"\n' + INCLUDE.sub("", block["code"])
        if block["file_scope"]:
            # Left open, so that later blocks may use its names or declare them anew.
            parts.append(f"namespace from_line_{line} {{\n{code}")
            open_namespaces += 1
        else:
            parts.append(f"auto line_{line}() {{\n{code}}}")

    names = ROOT / "test/snippets" / f"{page.stem.lower()}.hpp"
    prelude = ["#include <taskgate/taskgate.hpp>", *includes, "using namespace std::chrono_literals;"]
    if names.exists():
        prelude.append(f'#include "{names}"')
    return "\n".join([*prelude, *parts, "}" * open_namespaces])


# Not plain -Werror: some warnings, such as for capturing a global, come from this wrapping alone.
compilers = named_compilers("-Werror=missing-field-initializers", "-Werror=unused-result")
pages = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
pages = [page for page in pages if BLOCK.search(page.read_text(encoding="utf-8"))]
check_all(
    "snippets", lambda compiler, page: compiler.errors(program_of(page)), product(compilers, pages)
)
