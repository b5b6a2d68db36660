"""Every public name explains itself with an example that runs."""

import doctest
import inspect
import re

import matplotlib.pyplot as plt
import pytest

import fastens

PUBLIC = {
    name: getattr(module, name)
    for module in (fastens, fastens.plots, fastens.datasets)
    for name in module.__all__
}


def examples_of(name):
    return [test for test in doctest.DocTestFinder().find(PUBLIC[name], name) if test.examples]


@pytest.mark.parametrize("name", PUBLIC)
def test_it_has_an_example(name):
    assert name in [test.name for test in examples_of(name)]


@pytest.mark.parametrize("name", PUBLIC)
def test_every_parameter_is_described(name):
    text = inspect.getdoc(PUBLIC[name])
    headings = " ".join(re.findall(r"^\w[\w, *]*(?= :|$)", text, re.M))
    parameters = inspect.signature(PUBLIC[name]).parameters
    assert [each for each in parameters if not re.search(rf"\b{each}\b", headings)] == []


@pytest.mark.slow
@pytest.mark.parametrize("name", PUBLIC)
def test_the_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    failed = sum(runner.run(test).failed for test in examples_of(name))
    plt.close("all")
    assert not failed
