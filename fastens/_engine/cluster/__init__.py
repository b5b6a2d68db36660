"""Runs plans on a `distributed` cluster. Dask is imported only once a cluster is used."""

from fastens._engine.cluster.connection import use_dask

__all__ = ["use_dask"]
