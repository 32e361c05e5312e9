"""Runs a suite.

Each measurement has a process to itself. Otherwise one contender's spinning threads, oneTBB
settings and heap would be there for the next.
"""

import contextlib
import json
import os
import random
import re
import subprocess
import sys
from pathlib import Path

from build import ROOT
from results import UNITS, rows_of, split_name

TIMEOUT_SECONDS = 60
# After the first round only this many of a case's like peers are run again: the best so far.
RIVALS = 3
# One timing as long as this is steady enough, and is not repeated.
LONG_MS = 1000


@contextlib.contextmanager
def conditions(one_core, busy):
    """Sets the machine up for the processes started meanwhile, and describes it."""
    if one_core:
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    cores = len(os.sched_getaffinity(0))
    spin = f"import os\nwhile os.getppid() == {os.getpid()}: sum(range(100_000))"
    spinners = [subprocess.Popen([sys.executable, "-c", spin]) for _ in range(cores * busy)]
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    try:
        yield (f"; {cores} of {os.cpu_count()} cores of {model[1] if model else os.uname().machine}"
               + ", each busy with another process" * busy)
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True,
                          timeout=TIMEOUT_SECONDS).stdout


def names_in(program):
    listed = output_of(program, "--benchmark_list_tests").split()
    return [name.partition("/min_time:")[0] for name in listed]


def lines_of_user_code(name):
    """Counts what the jobs' sources mark as this benchmark's, but for blank lines and comments."""
    sources = "".join(path.read_text() for path in ROOT.glob("bench/jobs/*.cpp"))
    blocks = re.findall(r"^// user code: (.*?)\n(.*?)^// end of user code", sources, re.M | re.S)
    return sum(len(re.findall(r"^ *(?!//)\S", code, re.M))
               for names, code in blocks if name in names.split())


def beaten_peers(samples):
    ranked = {}
    for row in rows_of("", samples):
        ranked.setdefault(row.case, row.like_peers())  # by the case's first figure
    return {f"{case}/{peer}" for case, peers in ranked.items() for peer in peers[RIVALS:]}


def run_suite(program, names, repetitions):
    """Runs the contenders of each case back to back, in a new order in each round."""
    cases = list(dict.fromkeys(split_name(name)[0] for name in names))
    run = {"samples": {}, "failures": {}, "setting": ""}
    settled = set()
    shuffler = random.Random(0)

    for repetition in range(1, repetitions + 1):
        settled_or_beaten = settled | beaten_peers(run["samples"])
        due = [name for name in names if name not in settled_or_beaten]
        print(f"{program.name}: round {repetition} of {repetitions}, {len(due)} benchmarks",
              file=sys.stderr)
        shuffler.shuffle(due)
        for name in sorted(due, key=lambda name: cases.index(split_name(name)[0])):
            milliseconds = measure(program, name, run)
            if milliseconds is None or milliseconds >= LONG_MS:
                settled.add(name)

    run["samples"] = {name: run["samples"][name] for name in names if name in run["samples"]}
    run["setting"] += f"; rounds: {repetitions}"
    return run


def measure(program, name, run):
    """Adds a sample or a failure to `run`. Returns a sample's time in milliseconds."""
    try:
        output = json.loads(output_of(program, f"--benchmark_filter=^{name}/min_time:",
                                      "--benchmark_format=json"))
    except subprocess.TimeoutExpired:
        run["failures"][name] = f"did not end in {TIMEOUT_SECONDS} s"
    except subprocess.CalledProcessError as failure:
        run["failures"][name] = f"exit status {failure.returncode}: {failure.stderr.strip()}"
    else:
        (result,) = output["benchmarks"]
        figures = {metric: result[metric] for metric in UNITS if metric in result}
        if lines := lines_of_user_code(name):
            figures["lines"] = lines
        run["samples"].setdefault(name, []).append(figures)
        run["setting"] = ("{compiler}, oneTBB {onetbb}, malloc from {allocator}, "
                          "taskgate as a {linkage} library").format(**output["context"])
        return result["real_time"]
    print(f"{name}: {run['failures'][name]}", file=sys.stderr)
    return None
