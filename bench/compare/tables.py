"""The report, as Markdown that also reads well in a terminal."""

from results import UNITS
from targets import TARGETS


def number(value):
    """Three significant digits, or more before the point, and never an exponent."""
    decimals = 0 if abs(value) >= 99.95 else 1 if abs(value) >= 9.995 else 2
    return f"{value:,.{decimals}f}"


def table(lines, text_columns):
    """Takes a dict for each line. Columns that are empty throughout are left out."""
    columns = list(dict.fromkeys(column for line in lines for column in line))
    columns = [column for column in columns if any(line.get(column) for line in lines)]
    cells = []
    for column in columns:
        texts = [column, *(line.get(column, "") for line in lines)]
        width = max(3, *map(len, texts))
        is_text = column in text_columns
        padded = [text.ljust(width) if is_text else text.rjust(width) for text in texts]
        cells.append([padded[0], "-" * (width - 1) + ("-" if is_text else ":"), *padded[1:]])
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*cells))


def times(ratio):
    return f"{number(ratio)}×" if ratio else ""


def unlike_peer(row, peer):
    notes = [times(row.ratio_to([peer]))]
    if peer in row.spinning:
        notes.append(f"idle CPU {row.spinning[peer]:.0f}%")
    said = ", ".join(filter(None, notes))
    return f"{peer} {number(row.peers[peer])}" + (f" ({said})" if said else "")


def suite_table(rows, every_peer):
    lines = []
    for row in rows:
        like = row.like_peers()
        line = {"Case": row.case, "Verb": row.verb, "Unit": UNITS[row.metric],
                "taskgate": number(row.value),
                "Spread": f"{row.spread:.0%}" if row.spread else "",
                "Ratio": times(row.ratio_to(like))}
        if every_peer:
            line |= {peer: f"**{number(value)}**" if peer == like[0] else number(value)
                     for peer, value in row.peers.items() if peer in like}
        else:
            line["Best peer"] = "".join(f"{peer} {number(row.peers[peer])}" for peer in like[:1])
        line["Unlike peers"] = "; ".join(unlike_peer(row, peer) for peer in row.ranked_peers()
                                         if peer not in like)
        lines.append(line | {f"({name})": number(value) for name, value in row.references.items()})
    return table(lines, {"Case", "Verb", "Unit", "Best peer", "Unlike peers"})


def promises_of(rows):
    reasons = dict.fromkeys(f"- `{peer}` {why}." for row in rows for peer in row.peers
                            if (why := row.fewer_promises(peer)))
    return "\n".join(reasons)


def target_table(rows):
    lines = []
    for target in TARGETS:
        if verdict := target.judge(rows):
            figure, cases, met = verdict
            bounds = {"≥": target.at_least, "≤": target.at_most}
            lines.append({
                "Work": target.title,
                "Measured": number(figure) + target.unit,
                "Target": "".join(f"{sign} {round(bound, 2):,g}{target.unit}"
                                  for sign, bound in bounds.items() if bound is not None),
                "Result": {True: "met", False: "MISSED", None: ""}[met],
                "Cases": cases,
            })
    return table(lines, {"Work", "Cases", "Result"})


def miss_table(rows):
    lines = []
    for target in TARGETS:
        for row, figure in target.misses(rows):
            best = target.peers_of(row)[:1]
            lines.append({
                "Work": target.title, "Case": f"{row.suite}/{row.case}", "Verb": row.verb,
                "Measured": number(figure) + target.unit,
                "taskgate": number(row.value), "Unit": UNITS[row.metric],
                "Best peer": "".join(f"{peer} {number(row.peers[peer])}" for peer in best),
            })
    return table(lines, {"Work", "Case", "Verb", "Unit", "Best peer"})


def report(runs, rows, every_peer):
    parts = ["A ratio above 1 means that taskgate is ahead of the best like peer in that case.\n"
             "Unlike peers spin through the case's pause, or keep fewer promises.\n"
             "Spread is the range of taskgate's rounds.\n"
             "Columns in brackets are yardsticks, not peers."]
    for suite, run in runs.items():
        own = [row for row in rows if row.suite == suite]
        parts += [f"## {suite}", run["setting"] + ".", suite_table(own, every_peer),
                  promises_of(own),
                  *(f"FAILED: {name}: {why}" for name, why in run["failures"].items())]
    if targets := target_table(rows):
        parts += ["## Targets", targets]
    if misses := miss_table(rows):
        parts += ["## Cases that miss their target", misses]
    return "\n\n".join(filter(None, parts)) + "\n"
