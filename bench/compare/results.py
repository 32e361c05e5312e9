"""Turns samples into rows: one figure of one taskgate verb, beside the others in its case."""

import re
from collections import defaultdict
from dataclasses import dataclass
from math import inf
from statistics import median

# The counters that the suites report. The first that a case has is the one its peers are ranked by.
UNITS = {
    "ns_per_task": "ns a task",
    "wall_ms": "ms",
    "cpu_ms": "CPU ms",
    "percent_of_ideal": "% of ideal",
    "percent_of_allowance": "% of allowance",
    "median_us": "µs, median",
    "p99_us": "µs, 99th percentile",
    "worst_us": "µs, worst",
    "cpu_percent": "% of a core",
    "pause_cpu_percent": "% of a core, in the pause",
    "late_pause_cpu_percent": "% of a core, at the pause's end",
    "bytes_per_pending": "bytes a pending task",
    "bytes_kept_after": "bytes a task, kept after",
    "peak_bytes_per_task": "peak bytes a task",
    "peak_threads": "peak threads",
    "peak_mib": "peak MiB",
    "lines": "lines of user code",
}
# Up to these figures a ratio would be noise. The CPU in a pause only explains its case's times.
WITHOUT_RATIO = {"cpu_percent": 1, "bytes_kept_after": 5,
                 "pause_cpu_percent": inf, "late_pause_cpu_percent": inf}

# A contender that uses this much of a core at the end of a pause has not gone to sleep.
SPINNING_PERCENT = 50

# Peers that gain in a case by not keeping one of a gate's promises: case, peer, and what it skips.
# Every other peer counts as keeping them all, even a pool that starts its tasks in no order.
FEWER_PROMISES = [
    (r"permit/", r"counting_semaphore",
     "serves in no order, so a running thread retakes the slot while others starve"),
    (r"cpu_us:", r"parallel_for",
     "runs whole pieces of the range, so items neither start in order nor share a limit"),
    (r"future/recursion", r"task_group",
     "keeps a stack of tasks for each thread, with no common order and no limit of its own"),
    (r"future/own_threads/make_use_destroy", r"tbb_\w+",
     "borrows the process's threads, and does not start and join its own"),
]


def split_name(name):
    case, _, contender = name.rpartition("/")
    return case, contender


@dataclass
class Row:
    suite: str
    case: str
    verb: str
    metric: str
    value: float
    spread: float  # from the least sample to the greatest, as a share of the value
    peers: dict
    references: dict
    spinning: dict  # the peers that stay awake through the case's pause, and their CPU in it

    @property
    def name(self):
        return f"{self.suite}/{self.case}/{self.verb}:{self.metric}"

    @property
    def more_is_better(self):
        return self.metric.startswith("percent_of_")

    def fewer_promises(self, peer):
        """What the peer leaves out in this case, or None."""
        return next((why for case, name, why in FEWER_PROMISES
                     if re.match(case, self.case) and re.fullmatch(name, peer)), None)

    def ranked_peers(self):
        return sorted(self.peers, key=self.peers.get, reverse=self.more_is_better)

    def like_peers(self):
        """Those that keep the same promises and sleep when taskgate does, the best first."""
        return [peer for peer in self.ranked_peers()
                if peer not in self.spinning and not self.fewer_promises(peer)]

    def ratio_to(self, peers):
        """How many times better than the first of the peers, if there is one."""
        if not peers or self.value <= WITHOUT_RATIO.get(self.metric, 0):
            return None
        best = self.peers[peers[0]]
        if best <= 0:
            return None
        return self.value / best if self.more_is_better else best / self.value


def spinning_peers(figures, case, verb):
    """None are set apart if taskgate spins too."""
    late = figures.get((case, "late_pause_cpu_percent"), {})
    awake = [contender for contender in late if median(late[contender]) >= SPINNING_PERCENT]
    if f"taskgate.{verb}" in awake:
        return {}
    return {peer: median(figures[case, "pause_cpu_percent"][peer]) for peer in awake}


def rows_of(suite, samples):
    figures = defaultdict(dict)
    for name, repetitions in samples.items():
        case, contender = split_name(name)
        for metric in repetitions[0]:
            figures[case, metric][contender] = [each[metric] for each in repetitions]

    for (case, metric), contenders in figures.items():
        kinds = defaultdict(dict)
        for contender, values in contenders.items():
            kind, _, name = contender.rpartition(".")
            kinds[kind][name] = median(values)
        for verb, value in kinds["taskgate"].items():
            values = contenders[f"taskgate.{verb}"]
            spread = (max(values) - min(values)) / value if value else 0
            yield Row(suite, case, verb, metric, value, spread, kinds[""], kinds["reference"],
                      spinning_peers(figures, case, verb))
