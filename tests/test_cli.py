import os
import re
import subprocess
import sys

import pytest

import fastens
from fastens._engine.compiling import all_kernels
from fastens._kernels.compiler import DECLARED
from fastens.cli import main
from tests.kernels.test_jit import FULL_DISK


@pytest.mark.slow
def test_the_demo_shows_the_inflated_and_the_honest_scores(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main([]) == 0
    printed = capsys.readouterr().out
    naive, leak_free, purged = map(float, re.findall(r"(0\.\d+) +[\d.]+ s", printed))
    assert float(re.findall(r"walk-forward +(\S+)", printed)[1]) > 0.2  # The volatility.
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


COMPILE_TWO = """
from fastens._kernels.bags import draw_uniform, tally
from fastens.cli import main, precompile
precompile.all_kernels = lambda: [draw_uniform, tally]
raise SystemExit(main(["compile", "--jobs", "2"]))
"""


@pytest.mark.slow
def test_compile_fills_the_cache_and_fails_on_a_full_disk(tmp_path):
    def compile_two(first=""):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        command = [sys.executable, "-c", first + COMPILE_TWO]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        return f"{done.returncode} {done.stdout}{done.stderr}"

    assert re.match("(?s)1 .*could not save 2 kernels", compile_two(FULL_DISK))
    assert re.match("0 All 2 kernels .* compiled 2 ", compile_two())
    assert re.match("0 All 2 kernels .* compiled 0 ", compile_two())


def test_compile_finds_every_kernel_under_a_name_of_its_own():
    found = {(kernel.function.__module__, kernel.name): kernel for kernel in all_kernels()}
    for name in fastens.__all__:
        getattr(fastens, name)
    ours = {kernel for kernel in DECLARED if kernel.function.__module__.startswith("fastens.")}
    assert set(found.values()) == ours


def test_compile_fails_without_a_cache(monkeypatch, capsys):
    monkeypatch.setenv("FASTENS_CACHE", "0")
    assert main(["compile"]) == 1
    assert "no cache to fill" in capsys.readouterr().err
