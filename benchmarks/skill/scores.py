"""Each contender's mean skill on each task. Scores are kept on disk, since the peers are slow."""

import hashlib
import json
from functools import cache
from pathlib import Path
from statistics import fmean

from benchmarks.results import version_of
from benchmarks.skill.forecasters import OURS, PEERS
from benchmarks.skill.tasks import TUNING, UNSEEN
from benchmarks.skill.walk import skill

ROOT = Path(__file__).parents[2]
KEPT = ROOT / ".benchmarks" / "skill.jsonl"
SEEDS = 0, 1, 2  # For fastens and for tuned LightGBM. The other peers get the first.


@cache
def task(name):
    return (TUNING | UNSEEN)[name]()


@cache
def fingerprint(contender):
    """Changes when a kept score may have: with the benchmark, a peer's release or our code."""
    files = [
        Path(__file__).with_name(f"{n}.py") for n in ("markets", "tasks", "forecasters", "walk")
    ]
    if contender in OURS:
        files += sorted((ROOT / "fastens").rglob("*.py"))
    versions = [version_of(name) for name in ("lightgbm", "optuna", "catboost", "scikit-learn")]
    text = repr(versions).encode() + b"".join(file.read_bytes() for file in files)
    return hashlib.sha256(text).hexdigest()[:16]


@cache
def kept():
    lines = KEPT.read_text().splitlines() if KEPT.exists() else []
    return {tuple(key): score for *key, score in map(json.loads, lines)}


def one_score(contender, name, seed):
    key = contender, name, seed, fingerprint(contender)
    if key not in kept():
        kept()[key] = skill((OURS | PEERS)[contender], task(name), seed)
        KEPT.parent.mkdir(exist_ok=True)
        with KEPT.open("a") as file:
            file.write(json.dumps([*key, kept()[key]]) + "\n")
    return kept()[key]


def score(contender, name):
    seeds = SEEDS if contender in (*OURS, "tuned LightGBM") else SEEDS[:1]
    return fmean(one_score(contender, name, seed) for seed in seeds)
