import pytest

from benchmarks import results
from benchmarks.case import all_cases

MEASURED = {}


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="run only the quick subset")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--quick"):
        items[:] = [item for item in items if item.callspec.params["case"].quick]


@pytest.fixture
def measured():
    return MEASURED


def pytest_terminal_summary(terminalreporter):
    if not MEASURED:
        return
    from pytest_benchmark.plugin import get_cpu_info

    cases = {case.id: case for case in all_cases()}
    results.write(MEASURED, results.describe_machine(get_cpu_info()), list(cases))
    for name, entries in MEASURED.items():
        if "rows" in entries:
            for label, row in entries["rows"].items():
                terminalreporter.write_line(f"{name}: {label}: {row}")
            continue
        if "value" in entries:
            terminalreporter.write_line(f"{name}: {entries['value']:.4g} {cases[name].unit}")
            continue
        ratio = results.ratio(entries)
        shown = "no peer" if ratio is None else f"{ratio:.3g}x"
        terminalreporter.write_line(f"{name}: {shown} (target {cases[name].target})")
        for contender, entry in entries.items():
            terminalreporter.write_line(f"    {contender}: {entry}")
