import os
import re
import subprocess
import sys

import pytest

from fastens.cli import main


@pytest.mark.slow
def test_the_demo_shows_the_inflated_and_the_honest_scores(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main([]) == 0
    naive, leak_free, purged = map(
        float, re.findall(r"(0\.\d+) +[\d.]+ s", capsys.readouterr().out)
    )
    assert naive > 0.8
    assert leak_free == pytest.approx(0.5, abs=0.03)
    assert purged == pytest.approx(0.5, abs=0.03)
    assert (tmp_path / "fastens-demo.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "arguments",
    [
        ["demo", "--workers", "0"],
        ["--workers", "2", "--scheduler", "x"],
        ["dance"],
        ["compile", "--jobs", "0"],
    ],
)
def test_bad_arguments_exit_with_usage(arguments, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert "usage: fastens" in capsys.readouterr().err


@pytest.mark.slow
def test_compile_leaves_a_fit_nothing_to_compile(tmp_path):
    fit = (
        "import fastens, numba.core.event as event, numpy as np\n"
        "X, spans = np.random.rand(99, 3), fastens.Spans(range(99), range(3, 102))\n"
        "with event.install_recorder('numba:compile') as compiled:\n"
        "    fastens.RandomForestRegressor(5).fit(X, X[:, 0], spans=spans).predict(X)\n"
        "assert not compiled.buffer"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    for arguments in ["-m", "fastens", "compile"], ["-c", fit]:
        subprocess.run([sys.executable, *arguments], env=environment, check=True)


def test_compile_fails_without_a_cache(monkeypatch, capsys):
    monkeypatch.setenv("FASTENS_CACHE", "0")
    assert main(["compile"]) == 1
    assert "no cache to fill" in capsys.readouterr().err
