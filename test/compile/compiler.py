"""What the compile checks share: a compiler that only checks, and a way to run many checks."""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Werror"]


class Compiler:
    def __init__(self, name, *flags):
        self.name = name
        self.command = [*name.split(), "-std=c++23", f"-I{ROOT / 'include'}", *flags]

    def precompile(self, prelude):
        """From now on every source starts with `prelude`, which is parsed only once."""
        self.scratch = tempfile.TemporaryDirectory()
        header = Path(self.scratch.name, "prelude.hpp")
        header.write_text(prelude)
        subprocess.run([*self.command, "-xc++-header", header, "-o", f"{header}.gch"], check=True)
        self.command += ["-include", header]

    def run(self, source, *flags):
        return subprocess.run(
            [*self.command, *flags, "-fsyntax-only", "-xc++", "-"],
            input=source,
            capture_output=True,
            encoding="utf-8",
            env={**os.environ, "LC_ALL": "C"},
        )

    def errors(self, source):
        """What the compiler says if it rejects `source`, else None."""
        result = self.run(source)
        return f"{self.name}:\n{result.stderr}" if result.returncode else None


def named_compilers(*flags):
    return [Compiler(name, *flags) for name in sys.argv[1:] or ["c++"]]


def check_all(title, check, cases):
    """Calls `check(*case)` for each case, prints the complaints it returns, and exits."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        outcomes = list(pool.map(lambda case: check(*case), cases))
    complaints = [each for each in outcomes if each]
    for each in complaints:
        print(each, end="\n\n")
    print(f"{title}: {len(outcomes) - len(complaints)} passed, {len(complaints)} failed")
    sys.exit(1 if complaints or not outcomes else 0)
