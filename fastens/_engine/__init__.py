"""Runs a plan's fits, on threads or on Dask."""
