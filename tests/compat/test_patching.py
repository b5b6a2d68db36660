import pickle
import subprocess
import sys
from importlib import import_module

import pytest
import sklearn.ensemble

import fastens
from fastens.compat import mlfinpy, risklabai
from fastens.compat import sklearn as ours

# The shapes that matter in the real libraries: a package attribute that hides its submodule,
# names imported between modules, and a subclass of a patched class.
LIBRARIES = {
    "mlfinlab/__init__.py": "",
    "mlfinlab/sampling/__init__.py": "from .bootstrapping import seq_bootstrap",
    "mlfinlab/sampling/bootstrapping.py": "def seq_bootstrap(): ...",
    "mlfinlab/user.py": "from mlfinlab.sampling.bootstrapping import seq_bootstrap as draw\n"
    "from sklearn.ensemble import BaggingClassifier",
    "RiskLabAI/__init__.py": "",
    "RiskLabAI/ensemble/__init__.py": "from .bagging_classifier_accuracy import *",
    "RiskLabAI/ensemble/bagging_classifier_accuracy.py": "def bagging_classifier_accuracy(): ...",
    "RiskLabAI/core.py": """
class Registry(dict):
    def is_lazy(self, key): return False
    def metadata(self, key): return {}
    def register(self, key, obj, *, metadata, override): self[key] = obj
CROSS_VALIDATORS = Registry()
""",
    "RiskLabAI/backtest/__init__.py": "",
    "RiskLabAI/backtest/validation/__init__.py": "from .more import Combinatorial, PurgedKFold",
    "RiskLabAI/backtest/validation/folds.py": """
from abc import ABC
class CrossValidator(ABC): ...
class PurgedKFold(CrossValidator):
    private = True
    def __init__(self): super(PurgedKFold, self).__init__()
""",
    "RiskLabAI/backtest/validation/more.py": "from .folds import PurgedKFold\n"
    "class Combinatorial(PurgedKFold):\n    def __init__(self): PurgedKFold.__init__(self)",
}
MODULES = "mlfinlab.user", "RiskLabAI.ensemble", "RiskLabAI.backtest.validation"


def loaded():
    return {
        name: sys.modules[name]
        for name in sys.modules
        if name.startswith(("mlfinlab", "RiskLabAI"))
    }


def replaced_names():
    return {
        f"{module.__name__}.{name}": value
        for module in [*loaded().values(), sklearn.ensemble]
        for name in vars(module)
        if callable(value := getattr(module, name)) and value.__module__.startswith("fastens")
    }


@pytest.fixture
def libraries(tmp_path, monkeypatch):
    for path, source in LIBRARIES.items():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    installed = {name: sys.modules.pop(name) for name in loaded()}
    yield
    fastens.unpatch()
    for name in loaded():
        del sys.modules[name]
    sys.modules.update(installed)


@pytest.mark.parametrize("imported_first", [True, False])
def test_every_name_is_swapped_and_restored(libraries, imported_first):
    hooks = list(sys.meta_path)
    for name in MODULES * imported_first:
        import_module(name)
    assert not replaced_names()
    fastens.patch()
    fastens.patch()
    user, ensemble, validation = map(import_module, MODULES)
    assert user.draw is mlfinpy.seq_bootstrap
    assert user.BaggingClassifier is ours.BaggingClassifier
    assert ensemble.bagging_classifier_accuracy is risklabai.bagging_classifier_accuracy
    assert validation.PurgedKFold is risklabai.PurgedKFold
    assert validation.Combinatorial.private
    assert len(replaced_names()) == 19
    fastens.unpatch()
    assert not replaced_names()
    assert sys.meta_path == hooks


@pytest.mark.parametrize("looked_up_first", [True, False])
def test_the_registry_of_splitters_follows_the_patch(libraries, looked_up_first):
    registry = import_module("RiskLabAI.core").CROSS_VALIDATORS
    validation = import_module("RiskLabAI.backtest.validation")
    if looked_up_first:
        registry["purgedkfold"] = validation.PurgedKFold
    with fastens.patch():
        assert registry.setdefault("purgedkfold", validation.PurgedKFold) is risklabai.PurgedKFold
    assert registry["purgedkfold"].private


def test_names_imported_before_the_patch_keep_working(libraries):
    folds, more = (import_module(f"{MODULES[2]}.{name}") for name in ("folds", "more"))
    splitter, draw = folds.PurgedKFold, import_module(MODULES[0]).draw
    with fastens.patch():
        assert folds.PurgedKFold is more.PurgedKFold is risklabai.PurgedKFold
        stored = pickle.dumps([splitter(), more.Combinatorial(), draw, folds])
        assert type(pickle.loads(stored)[0]) is splitter
        assert isinstance(folds.PurgedKFold(2, None), folds.CrossValidator)
        assert isinstance(more.Combinatorial(), folds.PurgedKFold)
    assert pickle.loads(stored)[2:] == [draw, folds]
    assert b"fastens" not in pickle.dumps([splitter(), draw])


def test_only_the_outermost_block_unpatches():
    original = sklearn.ensemble.RandomForestClassifier
    with pytest.raises(KeyError), fastens.patch():
        with fastens.patch():
            pass
        assert sklearn.ensemble.RandomForestClassifier is ours.RandomForestClassifier
        assert isinstance(original(), sklearn.ensemble.RandomForestClassifier)
        raise KeyError
    assert sklearn.ensemble.RandomForestClassifier is original


SCRIPT = """
import sys
from joblib import Parallel, delayed
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
data = [[0], [1]], [0, 1]
Parallel(2)(delayed(RandomForestClassifier(2).fit)(*data) for _ in range(2))
members = [(str(a), RandomForestClassifier(2, ccp_alpha=a)) for a in (0, 1, 2)]
VotingClassifier(members).fit(*data)
print(__name__, sys.argv[1:])
sys.exit(7)
"""


def fastens_run(*arguments, cwd):
    command = [sys.executable, "-m", "fastens", "run", *arguments]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True)


@pytest.mark.slow
@pytest.mark.parametrize("target", [["study.py"], ["-m", "study"]])
def test_run_passes_on_arguments_and_the_exit_status(tmp_path, target):
    (tmp_path / "study.py").write_text(SCRIPT)
    done = fastens_run(*target, "-m", "--help", "a b", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (7, "__main__ ['-m', '--help', 'a b']\n")
    assert done.stderr.splitlines() == [
        "fastens: fitted by fastens: RandomForestClassifier (3 fits)",
        "fastens: fell back to scikit-learn: RandomForestClassifier (2 fits): ccp_alpha is set",
        "fastens: left alone: VotingClassifier",
    ]


@pytest.mark.slow
def test_run_reports_failures_as_python_does(tmp_path):
    (tmp_path / "study.py").write_text("1 / 0")
    failed = fastens_run("study.py", cwd=tmp_path)
    assert failed.returncode == 1
    assert failed.stderr.count("File ") == 1
    assert "ZeroDivisionError" in failed.stderr
    assert failed.stderr.endswith("no scikit-learn ensemble was fitted by fastens\n")
    assert fastens_run("absent.py", cwd=tmp_path).returncode == 2
