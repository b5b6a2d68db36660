"""Rewrites the figures in docs/benchmarks.md and the README's chart from `results.json`."""

import math
import statistics
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks import results
from benchmarks.case import OURS, Case, Gauge, Race, Table, cases_by_topic

DOCS = Path(__file__).parents[1] / "docs"
MARKER = "<!-- `make bench` rewrites everything below. -->"
RUNNING = "## Running them"  # The summary above this heading is rewritten too.
HEADLINES = {
    "bootstrap-2000-mlfinpy": "Sequential bootstrap, 2,000 labels",
    "uniqueness-1000000-span-100": "Uniqueness, 1,000,000 labels",
    "purged-folds-1000000": "Purged folds, 1,000,000 rows",
    "forest_fit_full": "Forest fit, 200,000 x 30",
    "forest_predict_full": "Forest prediction",
    "bagging-logistic": "Bagged logistic regression, 2% bags",
    "bagging-svc-predict": "Bagged SVMs, prediction",
    "boost-ada": "AdaBoost, 100 stumps",
    "boost-gam": "Boosted splines",
    "gradient-binary": "Gradient boosting fit, 200,000 x 10",
    "gradient-predict": "Gradient boosting prediction",
    "shap-full": "SHAP values of a forest",
    "backtest-linear": "Linear backtest, 5,000 origins",
}
RACE_COLUMNS = "Job", "Threads", OURS, "Fastest peer", "Ratio", "Target", "Accuracy", "Peak MB"


def rounded(number: float) -> str:
    """Three significant digits, without an exponent."""
    decimals = max(0, 2 - math.floor(math.log10(abs(number)))) if number else 0
    return f"{float(f'{number:.3g}'):,.{decimals}f}"


def duration(seconds: float) -> str:
    unit, scale = next((u, s) for u, s in (("s", 1), ("ms", 1e-3), ("µs", 0)) if seconds >= s)
    return f"{rounded(seconds / (scale or 1e-6))} {unit}"


def race_row(case: Race, entries: dict) -> list[str]:
    peer, ratio = results.fastest_peer(entries), results.ratio(entries)
    pair = [entries[name] for name in (OURS, peer) if name in entries]
    peers = [f"{peer} {duration(entries[peer]['seconds'])}"] if peer else []
    peers += [f"({name} missing)" for name, entry in entries.items() if "missing" in entry]
    target = (
        "" if case.target is None else rounded(case.target).removesuffix(".00").removesuffix(".0")
    )
    if meets_target(case, entries) is False:
        target += " **missed**"
    scores = " / ".join(f"{entry['score']:.4g}" for entry in pair if "score" in entry)
    return [
        case.title,
        str(case.threads),
        duration(entries[OURS]["seconds"]),
        " ".join(peers),
        "" if ratio is None else rounded(ratio),
        target,
        scores and f"{case.metric} {scores}",
        " / ".join(f"{e['peak_bytes'] / 1e6:,.0f}" for e in pair if e["peak_bytes"] is not None),
    ]


def gauge_row(case: Gauge, entries: dict) -> list[str]:
    bounds = {"at least": case.at_least, "at most": case.at_most}
    target = ", ".join(
        f"{words} {bound:,g}" for words, bound in bounds.items() if bound is not None
    )
    missed = " **missed**" if meets_target(case, entries) is False else ""
    return [case.title, f"{rounded(entries['value'])} {case.unit}", target + missed]


def table(columns: tuple[str, ...], rows: list[list[str]]) -> list[str]:
    lines = ["| " + " | ".join(cells) + " |" for cells in [columns, *rows]]
    return [lines[0], "|---" * len(columns) + "|", *lines[1:], ""] if rows else []


def titled_table(case: Table, rows: dict) -> list[str]:
    cells = [[label, *(f"{value:.3f}" for value in row.values())] for label, row in rows.items()]
    return [f"{case.title}:", "", *table(("", *next(iter(rows.values()))), cells)]


def meets_target(case: Case, entries: dict) -> bool | None:
    """None for a case without a target, or a race without a peer."""
    if isinstance(case, Race):
        ratio = results.ratio(entries)
        return None if ratio is None or case.target is None else ratio >= case.target
    if isinstance(case, Table) or (case.at_most is None and case.at_least is None):
        return None
    low = -math.inf if case.at_least is None else case.at_least
    return low <= entries["value"] <= (math.inf if case.at_most is None else case.at_most)


def heading(topic: str) -> str:
    return topic.replace("_", "-").capitalize()


def summary(measured: dict) -> list[str]:
    """One row a topic: the range of its races, and how many of its targets were met."""
    rows = []
    for topic, cases in cases_by_topic().items():
        done = [case for case in cases if case.id in measured]
        ratios = sorted(
            filter(None, (results.ratio(measured[c.id]) for c in done if isinstance(c, Race)))
        )
        met = [m for case in done if (m := meets_target(case, measured[case.id])) is not None]
        spread = [ratios[0], statistics.median(ratios), ratios[-1]] if ratios else []
        link = f"[{heading(topic)}](#{heading(topic).lower()})"
        rows.append([link, " / ".join(map(rounded, spread)), f"{sum(met)} of {len(met)}"])
    columns = "Topic", "Times as fast as the fastest peer: least / median / most", "Targets met"
    return table(columns, rows)


def figures(recorded: dict) -> list[str]:
    machine, measured = recorded["machine"], recorded["cases"]
    versions = machine["versions"] | {
        name: entry["version"]
        for entries in measured.values()
        if not entries.keys() & {"value", "rows"}
        for name, entry in entries.items()
        if entry.get("version")
    }
    listed = ", ".join(f"{name} {version}" for name, version in versions.items())
    lines = ["## Machine", "", f"{machine['cpu']}, {machine['cores']} cores."]
    lines += [f"Python {machine['python']}, {listed}.", ""]
    for topic, cases in cases_by_topic().items():
        done = [case for case in cases if case.id in measured]
        races = [race_row(c, measured[c.id]) for c in done if isinstance(c, Race)]
        gauges = [gauge_row(c, measured[c.id]) for c in done if isinstance(c, Gauge)]
        lines += [f"## {heading(topic)}", ""]
        lines += table(RACE_COLUMNS, races) + table(("Figure", "Measured", "Target"), gauges)
        for case in done:
            if isinstance(case, Table):
                lines += titled_table(case, measured[case.id]["rows"])
        if absent := [f"`{case.id}`" for case in cases if case not in done]:
            lines += [f"Not measured on this code: {', '.join(absent)}.", ""]
    return lines


def draw_chart(measured: dict, path: Path) -> None:
    bars = sorted(
        (ratio, label, results.fastest_peer(measured[name]))
        for name, label in HEADLINES.items()
        if (ratio := results.ratio(measured.get(name, {})))
    )
    figure = Figure(figsize=(8, 0.9 + 0.32 * len(bars)), layout="constrained")
    ax = figure.subplots()
    drawn = ax.barh([b[1] for b in bars], [b[0] - 1 for b in bars], left=1, color="#0072B2")
    ax.bar_label(drawn, [f"{rounded(ratio)}x {peer}" for ratio, _, peer in bars], padding=4)
    ax.set(xscale="log", xlim=(1, 60 * bars[-1][0]))
    ax.set_xlabel("Times as fast as the fastest peer, one thread each")
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main() -> None:
    recorded, page = results.read(), DOCS / "benchmarks.md"
    method = page.read_text(encoding="utf-8").partition(MARKER)[0]
    opening = ["# Benchmarks", "", *summary(recorded["cases"])]
    method = RUNNING + method.partition(RUNNING)[2] + MARKER
    page.write_text("\n".join([*opening, method, "", *figures(recorded)]), encoding="utf-8")
    draw_chart(recorded["cases"], DOCS / "images" / "speed.png")


if __name__ == "__main__":
    main()
