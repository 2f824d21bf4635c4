"""The rows of an evaluation's sweep."""

import pyarrow as pa


def points(result):
    return pa.table(result.sweep).to_pylist()


def point(result, method=None, at=None):
    """The row of a method at a dial value, or else the recommended one."""
    wanted = {"recommended": 1} if method is None else {"method": method, "at": at}
    (row,) = (row for row in points(result) if wanted.items() <= row.items())
    return row
