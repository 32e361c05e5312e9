"""What taskgate aims for. Each target picks rows by name: SUITE/CASE/VERB:METRIC."""

import re
from dataclasses import dataclass
from math import log
from statistics import geometric_mean
from typing import Callable

# Each of these takes a row and all rows' values by name, and gives a number, or None if the run
# lacks what it needs.


def ratio(row, _values):
    """Against the best peer of all."""
    return row.ratio_to(row.ranked_peers())


def like_ratio(row, _values):
    """Against the best that keeps the same promises and sleeps. `results.py` says which do."""
    return row.ratio_to(row.like_peers())


def value(row, _values):
    return row.value


def times(part, other_part):
    """The row's value over that of the row whose name has `other_part` in place of `part`."""
    def quotient(row, values):
        other = values.get(re.sub(part, other_part, row.name))
        return row.value / other if other else None
    return quotient


def over_no_observer(row, values):
    plain = values.get(re.sub(r"observer:\w+", "observer:none", row.name))
    return row.value - plain if plain else None


@dataclass
class Target:
    title: str
    rows: str
    figure: Callable
    unit: str
    at_least: float = None
    at_most: float = None
    mean: bool = False  # the geometric mean counts, and not the worst case

    def figures_of(self, rows):
        values = {row.name: row.value for row in rows}
        return [(row, figure) for row in rows if re.match(self.rows, row.name)
                and (figure := self.figure(row, values)) is not None]

    def peers_of(self, row):
        return row.like_peers() if self.figure is like_ratio else row.ranked_peers()

    def is_met_by(self, figure):
        """None if the figure is only reported."""
        if self.at_least is not None:
            return figure >= self.at_least
        return None if self.at_most is None else figure <= self.at_most

    def judge(self, rows):
        """The figure, which cases gave it, and whether it is met; or None if no case ran."""
        figures = {row.name: figure for row, figure in self.figures_of(rows)}
        if not figures:
            return None
        if self.mean:
            figure, cases = geometric_mean(figures.values()), f"geometric mean of {len(figures)}"
        else:
            more_is_better = self.at_least is not None or self.figure is ratio
            worst = (min if more_is_better else max)(figures, key=figures.get)
            figure, cases = figures[worst], worst.partition("/")[2].rpartition(":")[0]
            if len(figures) > 1:
                cases = f"worst of {len(figures)}: {cases}"
        return figure, cases, self.is_met_by(figure)

    def misses(self, rows):
        """Each row that falls short by itself, with its figure."""
        return [(row, figure) for row, figure in self.figures_of(rows)
                if not self.mean and self.is_met_by(figure) is False]


FROM_10_US = r"cpu_us:10+/"
TRIP = r"latency/future/round_trip/.*/"
BURSTS = r"shapes/\w+/bursts_of_100/.*:"
CONTENDED = r"flow/permit/.*/threads:(?!1/)"
THOUSAND = r"work/\w+/blocking/limit:1000/.*:"

TARGETS = [
    Target("`submit`, trivial tasks", r"trivial/.*/submit", ratio, "×", 7, mean=True),
    Target("`spawn`, trivial tasks", r"trivial/.*/spawn", ratio, "×", 12, mean=True),
    Target("`post`, trivial tasks", r"trivial/.*/post", ratio, "×", 5, mean=True),
    Target("Any one trivial case", r"trivial/", ratio, "×", 1),

    Target("`map`, tiny items, against a future each", r"ranges/tiny/.*items:50000/map:",
           ratio, "×", 10, mean=True),
    Target("`for_each`, tiny items, against a future each", r"ranges/tiny/.*items:50000/for_each:",
           ratio, "×", 10, mean=True),
    Target("`map` and `for_each` from 10 µs, against `parallel_for`", rf"ranges/{FROM_10_US}",
           ratio, "×", 0.97),

    Target("CPU tasks from 10 µs, of the ideal", rf"work/\w+/{FROM_10_US}", value, "%", 95),
    Target("Blocking tasks at limits up to 1,000, of the ideal", r"work/.*blocking.*of_ideal",
           value, "%", 95),
    Target("Blocking tasks at a limit of 1,000, time", THOUSAND + "percent_of_ideal",
           ratio, "×", 1),
    Target("Blocking tasks at a limit of 1,000, memory", THOUSAND + "peak_mib", ratio, "×", 0.9),
    Target("6,400 tasks of 10 ms at a limit of 64, of the ideal", r"work/.*limit:64/.*of_ideal",
           value, "%", 100 / 1.1),

    Target("One `submit` and `get`, median", TRIP + "submit:median", ratio, "×", 5, mean=True),
    Target("One `spawn` and `get`, median", TRIP + "spawn:median", ratio, "×", 5, mean=True),
    Target("Make a gate, run one task, destroy it", r"latency/future/make_use_destroy",
           ratio, "×", 3, mean=True),
    Target("1,000 live gates", r"shapes/post/pools:1000", ratio, "×", 5),
    Target("String and vector results", r"shapes/future/result:", ratio, "×", 1),
    Target("A task that may start does, 99th percentile", r"latency/post/start/.*p99",
           value, " µs", at_most=1000),
    Target("A start behind a blocked task, against peers that sleep",
           r"latency/post/start/.*median", like_ratio, "×", 1),
    Target("One task a millisecond, of a core", r"latency/post/one_per_ms", value, "%", at_most=5),
    Target("Idle, of a core", r"latency/post/idle", value, "%", at_most=0.1),

    Target("A pending `post`", r"memory/.*bytes_per_pending", value, " bytes", at_most=96),
    Target("Kept of that a second after the burst", r"memory/.*kept_after",
           value, " bytes", at_most=5),
    Target("Peak of a bounded gate and `stream`, 10 million tasks over 1 million",
           r"memory/\w+/bounded_queue/tasks:10000000/.*peak_mib",
           times("10000000", "1000000"), "×", at_most=1.1),
    Target("Time and memory a task, 10 million tasks over 100,000",
           r"memory/\w+/unbounded_queue/tasks:10000000/", times("10000000", "100000"), "×"),

    Target("`stream` from 1 µs, against `parallel_pipeline`", r"flow/stream/cpu_us",
           ratio, "×", 0.97),
    Target("`group` from 10 µs, against `task_group`", rf"flow/group/{FROM_10_US}",
           ratio, "×", 0.97),
    Target("`stream` and `group` on blocking items, of the ideal", r"flow/\w+/blocking",
           value, "%", 95),
    Target("Contended permits, against first come, first served", CONTENDED, like_ratio, "×", 2),
    Target("Contended permits, against any semaphore", CONTENDED, ratio, "×"),

    Target("Cost of a wait, 10,000 waiters over 1,000", r"waits/(one_key|chain)/waiters:10000/",
           times("10000", "1000"), "×"),
    Target("Recursion, against `task_group`", r"waits/future/recursion", ratio, "×"),
    Target("A task under a parent, a fair key or a key's rate", r"services/\w+/limit:",
           value, " ns", at_most=300),
    Target("The same, against a hand-made stack", r"services/\w+/limit:", ratio, "×", 3),
    Target("Make, use and destroy a child gate, against a plain one",
           r"services/future/make_use_destroy_child", ratio, "×", 1),

    Target("Policies, against a hand-made stack", r"admission/\w+/policy:",
           ratio, "×", 2, mean=True),
    Target("Any one policy", r"admission/\w+/policy:", ratio, "×"),
    Target("A task with every policy on", r"admission/\w+/policy:all", value, " ns", at_most=1000),
    Target("Cost of a task, a million pending over 10,000",
           r"admission/depth/.*pending:1000000/", times("1000000", "10000"), "×",
           at_most=log(1_000_000) / log(10_000)),
    Target("A saturated rate, of its allowance", r"admission/post/rate/", value, "%", 98),
    Target("Deadline lateness, 99th percentile", r"admission/deadline_lateness.*p99",
           value, " µs", at_most=2000),

    *(Target(f"The {name} observer adds to a task", rf"observers/\w+/observer:{name}/",
             over_no_observer, " ns", at_most=120) for name in ("metrics", "trace", "progress")),

    Target("Bursts of 100, median, against peers that sleep", BURSTS + "median",
           like_ratio, "×", 2),
    Target("Bursts of 100, 99th percentile, against peers that sleep", BURSTS + "p99",
           like_ratio, "×", 1),
    Target("16 tasks at a time", r"shapes/\w+/tasks:16/", ratio, "×", 2),
    Target("Tasks that throw", r"shapes/future/throwing/", ratio, "×", 1),
    Target("Tasks that submit tasks", r"shapes/post/nested/", ratio, "×", 2),
    Target("`.arena`", r"shapes/\w+/arena/", ratio, "×", 2),
    Target("Other shapes", r"shapes/(?!.*p99)", ratio, "×", mean=True),

    Target("No like peer wins by over 5%", rf"(?!{THOUSAND}peak_mib)", like_ratio, "×", 1 / 1.05),
]
