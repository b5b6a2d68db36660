"""Kernels that bin features, grow trees and predict with them.

Indices are cast to unsigned where it matters, so that Numba drops its test for negative ones.
"""
