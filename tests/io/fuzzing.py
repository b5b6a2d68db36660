"""Alters model files at random, keeping their checksums valid, and uses whatever still loads.

`python -m tests.io.fuzzing ROUNDS` runs it under a cap on memory, and each round under one on time.
"""

import contextlib
import json
import random
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np

import fastens
from tests.io.fixtures import ROWS, models

ODD_NODES = [
    *(None, True, 0, -1, 1, 2, 3, 2**31, 2**63, 10**30, 0.5, -1e308, "", "fit", "save", [], [0]),
    *({}, {"same": 0}, {"float": ["nan"]}, {"dict": []}, {"array": ["<f8", [0], "C"]}),
    *("<i8", "<f4", "|b1", "|O", "<U1", "F", "sklearn.Ridge", "TreeEnsemble", "Splines"),
]

MANY_ROWS = ROWS.iloc[np.arange(300) % len(ROWS)]  # These take other kernels than a few do.


def parts_of(path):
    with np.load(path) as archive:
        return json.loads(archive["header"].tobytes()), archive["data"]


def write(path, header, data):
    with path.open("wb") as file:
        np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), data=data)


def places(node):
    """Every container in a JSON tree, with each of its keys."""
    if isinstance(node, dict | list):
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from places(node[key])


def alter(header, data, rng):
    everywhere = list(places(header["model"]))
    (node, key), (other, its_key) = rng.choices(everywhere, k=2)
    move = rng.randrange(6)
    if move == 0:
        node[key] = rng.choice(ODD_NODES)
    elif move == 1:
        node[key] = json.loads(json.dumps(other[its_key]))
    elif move == 2:
        del node[key]
    elif move == 3:
        node, key = rng.choice([(n, k) for n, k in everywhere if type(n[k]) is int])
        node[key] += rng.choice([-1, 1, 2, 10**6])
    elif move == 4:
        data[rng.randrange(len(data))] = rng.choice([0, 1, 2, 127, 128, 255, rng.randrange(256)])
    else:
        data.view(float)[rng.randrange(len(data) // 8)] = rng.choice([np.nan, np.inf, -1e308, 0])


def use(model):
    """A model of altered numbers may refuse to answer, but must not crash or exhaust memory."""
    calls = [getattr(model, name, None) for name in ("predict", "predict_quantiles")]
    for call in *filter(None, calls), lambda rows: fastens.shap_values(model, rows):
        with contextlib.suppress(ValueError, TypeError, AttributeError, KeyError):
            call(ROWS)
            call(MANY_ROWS)


def fuzz(folder, seeds, before_each=lambda: None):
    """Returns how many of the altered files loaded."""
    path, originals, n_loaded = folder / "model", [], 0
    for model in models().values():
        model.save(path)
        originals.append(parts_of(path))
    for seed in seeds:
        before_each()
        rng = random.Random(seed)
        header, data = rng.choice(originals)
        header, data = json.loads(json.dumps(header)), data.copy()
        alter(header, data, rng)
        write(path, header, data)
        try:
            with warnings.catch_warnings(action="ignore"):
                try:
                    model = fastens.load(path)
                except ValueError as refusal:
                    assert not isinstance(refusal.__cause__, MemoryError)
                    continue
                use(model)
        except BaseException as error:
            error.add_note(f"The seed was {seed}.")
            raise
        n_loaded += 1
    return n_loaded


if __name__ == "__main__":
    import resource
    import signal

    with tempfile.TemporaryDirectory() as name:
        for fitted in models().values():  # Compiling is neither timed nor capped.
            use(fitted)
        in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**30,) * 2)
        seeds = range(1000, 1000 + int(sys.argv[1]))
        print(fuzz(Path(name), seeds, lambda: signal.setitimer(signal.ITIMER_PROF, 30)), "loaded")
