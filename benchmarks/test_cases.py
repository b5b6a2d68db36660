"""Times every case with pytest-benchmark. Missed targets are published, not raised."""

import time
from functools import lru_cache

import pytest
from threadpoolctl import threadpool_limits

from benchmarks.case import OURS, Gauge, Race, Table, all_cases
from benchmarks.memory import with_peak_bytes
from benchmarks.results import version_of

CASES = {case.id: case for case in all_cases()}
RACES = [
    pytest.param(case, name, id=f"{case.id}-{name}")
    for case in CASES.values()
    if isinstance(case, Race)
    for name in case.contenders
]
GAUGES = [pytest.param(case, id=case.id) for case in CASES.values() if isinstance(case, Gauge)]
TABLES = [pytest.param(case, id=case.id) for case in CASES.values() if isinstance(case, Table)]

OTHER_PROCESS = {"mboost"}  # Its memory is R's, which is not measured.
SECONDS_PER_CONTENDER = 1.0
SLOW_SECONDS = 2.0  # A peer's first call that takes this long is not repeated.


@lru_cache(maxsize=1)
def data_of(case_id):
    return CASES[case_id].data()


def timed(call):
    started = time.perf_counter()
    return call(), time.perf_counter() - started


@pytest.mark.filterwarnings("ignore:Benchmark fixture was not used")
@pytest.mark.parametrize(("case", "name"), RACES)
def test_race(benchmark, measured, case, name):
    data = data_of(case.id)
    entries = measured.setdefault(case.id, {})
    try:
        call = case.contenders[name](data)
    except ImportError as error:
        entries[name] = {"missing": True}
        pytest.skip(f"{name} is missing: {error}")

    benchmark.group = case.id
    with threadpool_limits(case.threads):
        if name == OURS:
            call()  # Compiling is measured by the first-call gauges.
        (result, seconds), peak = with_peak_bytes(lambda: timed(call))
        if seconds < SLOW_SECONDS:
            rounds = max(2, min(2000, int(SECONDS_PER_CONTENDER / seconds)))
            benchmark.pedantic(call, rounds=rounds, iterations=100 if seconds < 1e-4 else 1)
            seconds = min(seconds, benchmark.stats.stats.min)
        if name in OTHER_PROCESS:
            peak = None
        entries[name] = {"seconds": float(f"{seconds:.4g}"), "peak_bytes": peak}
        if case.score is not None:
            entries[name]["score"] = float(f"{case.score(data, result):.4g}")
    entries[name]["version"] = version_of(name)


@pytest.mark.parametrize("case", GAUGES)
def test_gauge(measured, case):
    with threadpool_limits(case.threads):
        measured[case.id] = {"value": float(f"{case.measure():.4g}")}


@pytest.mark.parametrize("case", TABLES)
def test_table(measured, case):
    with threadpool_limits(case.threads):
        rows = case.measure()
    rounded = {label: {k: round(v, 4) for k, v in row.items()} for label, row in rows.items()}
    measured[case.id] = {"rows": rounded}
