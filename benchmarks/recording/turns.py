"""A workload's side of the benchmark."""

import statistics
import sys
import time
from collections.abc import Callable


def serve(step: Callable[[], object], steps_per_turn: int) -> None:
    """For each line on standard input, runs some steps and prints their median time in seconds."""
    for _ in sys.stdin:
        seconds = []
        for _ in range(steps_per_turn):
            start = time.perf_counter()
            step()
            seconds.append(time.perf_counter() - start)
        print(statistics.median(seconds), flush=True)
