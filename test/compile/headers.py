#!/usr/bin/env python3
"""Each public header compiles alone, without warnings and without oneTBB.

Usage: headers.py [COMPILER...]
"""

from itertools import product

from compiler import ROOT, STRICT, check_all, named_compilers


def check(compiler, header):
    result = compiler.run(f"#include <taskgate/{header.name}>\n", "-H")
    lines = result.stderr.splitlines()
    if result.returncode:
        said = "\n".join(line for line in lines if not line.startswith((".", "/usr/")))
        return f"{header.name} does not compile alone with {compiler.name}:\n{said}"
    if any("/tbb/" in line for line in lines):
        return f"{header.name} includes a oneTBB header"
    return None


headers = sorted(ROOT.glob("include/taskgate/*.hpp"))
check_all("headers", check, product(named_compilers(*STRICT), headers))
