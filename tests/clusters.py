import time
from contextlib import contextmanager

import dask
from distributed import Client, LocalCluster


@contextmanager
def loopback_client(n_workers, **options):
    options = {"threads_per_worker": 1, "silence_logs": 50} | options
    with (
        # By default a nanny is closed for good if it is restarting 15 s after any earlier death.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        LocalCluster(
            n_workers=n_workers,
            host="127.0.0.1",
            protocol="tcp",
            dashboard_address="127.0.0.1:0",
            **options,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
