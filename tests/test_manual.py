"""Runs every Python block of the README and docs, a page at a time, in an empty folder."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def code_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S))


def run_python(arguments, folder):
    environment = os.environ | {"MPLBACKEND": "agg"}
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if code_of(page)], ids=lambda p: p.name)
def test_the_code_runs(page, tmp_path, pytestconfig):
    seeding = f"__import__('numpy').random.seed({pytestconfig.getoption('seed')})\n"
    # Run with -c, as at a prompt: a script that starts workers would need a main guard.
    run_python(["-c", seeding + code_of(page)], tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)[^)]*\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.slow
def test_the_study_runs(tmp_path):
    assert "identical on Dask: True" in run_python([ROOT / "examples" / "study.py"], tmp_path)


@pytest.mark.slow
def test_the_reference_matches_the_docstrings(tmp_path):
    run_python([ROOT / "docs" / "make_reference.py", "reference.md"], tmp_path)
    fresh = (tmp_path / "reference.md").read_text()
    assert fresh == (ROOT / "docs" / "reference.md").read_text(), "run `make docs`"
