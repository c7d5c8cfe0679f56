"""A module per suite, with `ROWS`, the names of its rows, and `run(rows, threads)`.

`run` prints its tables and returns whether the answers agreed.
"""
