"""Builds taskgate's benchmarks, runs every contender side by side, and reports the ratios."""

import argparse
import json
import re
import subprocess
import sys
from pathlib import Path

import build
import chart
import measure
import tables
from results import rows_of

SUITES = ("trivial ranges work latency memory flow waits admission services observers shapes "
          "jobs").split()


def pattern(text):
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"not a regular expression: {error}") from error


def parse_arguments():
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"by default all: {', '.join(SUITES)}")
    add("-f", "--filter", type=pattern, default="", metavar="REGEX",
        help="only benchmarks whose CASE/CONTENDER matches, such as 'post/limit:8/'")
    add("-r", "--repetitions", type=int, default=3, metavar="N", help="by default 3")
    add("--reuse-peers", action="store_true",
        help="for tuning: run only taskgate, and take the peers' figures from the latest run")
    add("--peers", nargs="?", type=Path, const=build.ROOT / "build/peers", metavar="PREFIX",
        help="add Folly and Taskflow: build everything with the compiler and libraries of this "
             "conda-forge prefix, which micromamba makes if it is missing (default build/peers)")
    add("--shared", action="store_true", help="build taskgate as a shared library")
    add("--one-core", action="store_true", help="pin the benchmarks to one core")
    add("--busy", action="store_true", help="keep every core busy with another process")
    add("--build-dir", type=Path, metavar="DIR", help="by default under build/")
    add("--only", choices=["build", "run", "report"],
        help="'run' builds nothing, and 'report' shows each suite's latest run again")
    options = parser.parse_args()

    for suite in set(options.suites) - set(SUITES):
        parser.error(f"no suite is called {suite!r}; choose from {', '.join(SUITES)}")
    if options.repetitions < 1:
        parser.error("--repetitions must be at least 1")
    options.suites = [suite for suite in SUITES if suite in (options.suites or SUITES)]
    if options.build_dir is None:
        name = "bench" + "-peers" * bool(options.peers) + "-shared" * options.shared
        options.build_dir = build.ROOT / "build" / name
    return options


def load(folder, suite):
    return json.loads((folder / f"{suite}.json").read_text())


def run_suites(options, folder):
    """Runs each suite in which the filter matches something, and saves what ran side by side."""
    runs = {}
    with measure.conditions(options.one_core, options.busy) as conditions:
        for suite in options.suites:
            program = options.build_dir / "bench" / f"bench_{suite}"
            names = list(filter(options.filter.search, measure.names_in(program)))
            if options.reuse_peers:
                names = [name for name in names if "/taskgate." in name]
            if not names:
                continue
            run = runs[suite] = measure.run_suite(program, names, options.repetitions)
            run["setting"] += conditions
            if options.reuse_peers:
                earlier = load(folder, suite)["samples"]
                run["samples"] |= {name: samples for name, samples in earlier.items()
                                   if "/taskgate." not in name}
                run["setting"] += "; the peers' figures are from an earlier run"
            else:
                folder.mkdir(exist_ok=True)
                (folder / f"{suite}.json").write_text(json.dumps(run))
    return runs


def report(runs, folder):
    rows = [row for suite, run in runs.items() for row in rows_of(suite, run["samples"])]
    print(tables.report(runs, rows, every_peer=False))
    (folder / "speed.md").write_text(tables.report(runs, rows, every_peer=True), encoding="utf-8")
    print(f"Every peer's figures: {folder / 'speed.md'}")
    if drawing := chart.draw(rows):
        (folder / "speed.svg").write_text(drawing, encoding="utf-8")
        print(f"Chart: {folder / 'speed.svg'}")
    return not any(run["failures"] for run in runs.values())


def main():
    options = parse_arguments()
    if options.only in (None, "build"):
        build.build(options.build_dir, options.suites, options.peers, options.shared)
    if options.only == "build":
        return 0

    conditions = "-one-core" * options.one_core + "-busy" * options.busy
    folder = options.build_dir / f"results{conditions}"
    saved = [suite for suite in options.suites if (folder / f"{suite}.json").exists()]
    if options.only == "report":
        runs = {suite: load(folder, suite) for suite in saved}
        if not runs:
            return f"No run is saved in {folder}."
    elif options.reuse_peers and saved != options.suites:
        return "--reuse-peers needs an earlier run of each suite."
    elif not (runs := run_suites(options, folder)):
        return f"No benchmark matches {options.filter.pattern!r}."
    return 0 if report(runs, folder) else "Some benchmarks failed."


try:
    sys.exit(main())
except (OSError, subprocess.CalledProcessError) as failure:
    sys.exit(f"scripts/bench: {failure}")
except KeyboardInterrupt:
    sys.exit(130)
