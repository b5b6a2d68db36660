"""Recognises a Dask collection without importing Dask."""


def is_collection(value: object) -> bool:
    return hasattr(type(value), "__dask_graph__")
