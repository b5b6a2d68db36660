import numpy as np
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    max_examples=40,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--seed", type=int, default=0, help="what `random_state=None` draws from")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Make `random_state=None` repeat, in ours and scikit-learn's estimators, fixtures included."""
    np.random.seed(item.config.getoption("seed"))  # noqa: NPY002


def pytest_collection_modifyitems(items):
    for item in items:
        if "client" in item.fixturenames:
            item.add_marker(pytest.mark.thorough)


@pytest.fixture(scope="session")
def client():
    """A cluster of two worker processes on loopback."""
    from tests.clusters import loopback_client

    with loopback_client(n_workers=2) as client:
        yield client
