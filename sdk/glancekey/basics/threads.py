"""Running native code, which lets go of the GIL, on several cores."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def cores() -> int:
    return len(os.sched_getaffinity(0))


def side_by_side(work: Callable[[T], R], items: Sequence[T], threads: int) -> list[R]:
    """No thread outlives the call, so a fork or an exit finds none."""
    if min(threads, len(items)) < 2:
        return [work(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, items))
