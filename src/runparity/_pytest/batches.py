"""Runs of neighbouring rows, which stay with one worker so that they can share packs."""

import math
from collections.abc import Iterable, Sequence

from runparity._base.dtypes import is_dtype

_ROWS_PER_BATCH = 64


def split_cell_id(cell_id: str, runners: Iterable[str]) -> tuple[str, str] | None:
    """The row and the runner, if this is a cell of one of the runners."""
    for runner in sorted(runners, key=len, reverse=True):
        row = cell_id.removesuffix(f"-{runner}")
        if row != cell_id and "/" in row and is_dtype(row.rpartition("-")[2]):
            return row, runner
    return None


def assign_batches(rows: Sequence[str], packing: bool, workers: int) -> dict[str, int]:
    """One worker and two get the same batches, and so the same packs from the cache."""
    distinct = list(dict.fromkeys(rows))
    count = math.ceil(len(distinct) / _ROWS_PER_BATCH) if packing else len(distinct)
    multiple = max(workers, 2) if count > 1 else workers
    count = math.ceil(count / multiple) * multiple
    return {row: index * count // len(distinct) for index, row in enumerate(distinct)}
