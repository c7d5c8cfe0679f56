"""Sparse matrices, and solvers for Ax = b."""
