import re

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
    "arguments", [["demo", "--workers", "0"], ["--workers", "2", "--scheduler", "x"], ["dance"]]
)
def test_bad_arguments_exit_with_usage(arguments, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert "usage: fastens" in capsys.readouterr().err
