"""Builds the suites, with the system's libraries or with those of a conda-forge prefix."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# conda-forge's Folly works only with conda-forge's compiler, so all the rest comes from there too.
CONDA_PACKAGES = ("gxx_linux-64 tbb-devel benchmark asio taskflow "
                  "folly glog gflags fmt libboost-devel zlib liblzma-devel")


def compiler_in(prefix):
    """Makes the prefix first, if it does not exist."""
    if not prefix.exists():
        if not shutil.which("micromamba"):
            sys.exit("--peers needs micromamba on the PATH, to fetch Folly and Taskflow.")
        print(f"Installing into {prefix} from conda-forge: {CONDA_PACKAGES}", file=sys.stderr)
        subprocess.run(["micromamba", "create", "--yes", "--quiet", "--prefix", prefix,
                        "--channel", "conda-forge", *CONDA_PACKAGES.split()], check=True)
    for compiler in prefix.glob("bin/*-conda-linux-gnu-g++"):
        return compiler
    sys.exit(f"{prefix} has no conda-forge compiler. Name a folder that does not exist yet.")


def build(folder, suites, prefix, shared):
    settings = {
        "CMAKE_BUILD_TYPE": "Release",
        "BUILD_SHARED_LIBS": shared,
        "TASKGATE_BUILD_BENCHMARKS": True,
        "TASKGATE_BUILD_EXAMPLES": False,
        "TASKGATE_BUILD_TESTS": False,
        "TASKGATE_INSTALL": False,
        "TASKGATE_REDIS": False,
    }
    if prefix:
        prefix = prefix.resolve()
        settings |= {"CMAKE_CXX_COMPILER": compiler_in(prefix), "CMAKE_PREFIX_PATH": prefix}
    subprocess.run(["cmake", "-S", ROOT, "-B", folder, "-G", "Ninja", "--log-level=WARNING",
                    *(f"-D{name}={value}" for name, value in settings.items())],
                   check=True, stdout=subprocess.DEVNULL)
    subprocess.run(["cmake", "--build", folder, "--parallel", str(len(os.sched_getaffinity(0))),
                    "--target", *(f"bench_{suite}" for suite in suites)], check=True)
