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


@pytest.fixture(scope="session")
def client():
    """A cluster of two worker processes on loopback."""
    from tests.clusters import loopback_client

    with loopback_client(n_workers=2) as client:
        yield client
