#!/usr/bin/env python3
"""Fails if taskgate added flags to a consumer, or built more than its libraries there.

Usage: leaks.py BUILD_DIRECTORY
"""

import json
import re
import shlex
import sys
from pathlib import Path

OWN_FILES = {"main.cpp", "plugin.cpp", "plugin_host.cpp"}
# The consumer's own, and those that its build system adds anyway.
EXPECTED = re.compile(
    r"-DWITH_REDIS|-Dplugin_EXPORTS|-D_FILE_OFFSET_BITS=64|-fPIC|-fdiagnostics-color.*|-Winvalid-pch"
    r"|-D_GLIBCXX_ASSERTIONS=1"
)

leaks = []
for entry in json.loads(Path(sys.argv[1], "compile_commands.json").read_text()):
    source = Path(entry["file"])
    if source.parent.name == "consumer" and source.name in OWN_FILES:
        flags = [each for each in shlex.split(entry["command"]) if re.match("-[DWfOgm]", each)]
        leaks += [f"{each} reached {source.name}" for each in flags if not EXPECTED.fullmatch(each)]
    elif "src" not in source.parts:
        leaks.append(f"{source} was built")
sys.exit("\n".join(leaks) or None)
