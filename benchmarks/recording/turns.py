"""A workload's side of the benchmark."""

import os
import statistics
import sys
import time
from collections.abc import Callable


def serve(step: Callable[[], object], steps_per_turn: int) -> None:
    """For each line on standard input, runs some steps and prints their median time in seconds."""
    clock = time.process_time if os.environ.get("CLOCK") == "cpu" else time.perf_counter
    for _ in sys.stdin:
        seconds = []
        for _ in range(steps_per_turn):
            start = clock()
            step()
            seconds.append(clock() - start)
        print(statistics.median(seconds), flush=True)
