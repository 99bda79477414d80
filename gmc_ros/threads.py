"""Work that ONNX Runtime and OpenCV do without Python's lock, spread over the cores that we may use."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_THREADS = 4  # more would only wait for the lock


def allowed_cores() -> int:
    """The nodes set OMP_NUM_THREADS, to leave the other cores to the robot."""
    return int(os.environ.get("OMP_NUM_THREADS") or os.cpu_count() or 1)


def side_by_side(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    with ThreadPoolExecutor(min(allowed_cores(), MAX_THREADS)) as pool:
        return list(pool.map(work, items))
