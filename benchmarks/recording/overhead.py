"""Measures what recording adds to a training step, as a ratio to the same step without the recorder.

The plain process and the recorded ones take turns, so that a change in the machine's speed falls on all alike.
"""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
LIBRARY = "python/native/libsamebits_recorder.so"  # in a build folder
LEVELS = ("results", "draws", "ops")
WORKLOADS = {"mlp": ("torch_steps.py", "mlp"), "transformer": ("torch_steps.py", "transformer")}
WORKLOADS |= {"tensorflow": ("tensorflow_steps.py", "mlp"), "jax": ("jax_steps.py", "mlp")}
WARM_UP_TURNS = 2


def recorded(level: str, library: Path, traces: str) -> dict[str, str]:
    return {
        "PYTHONPATH": str(ROOT / "python" / "boot"),
        "SAMEBITS_LIBRARY": str(library),
        "SAMEBITS_TRACE_DIR": traces,
        "SAMEBITS_RECORD": level,
    }


def take_turn(process: subprocess.Popen[str]) -> float:
    assert process.stdin and process.stdout
    print(file=process.stdin, flush=True)
    return float(process.stdout.readline())


def ratios(workload: str, levels: tuple[str, ...], options: argparse.Namespace) -> tuple[float, list[float]]:
    """The seconds of a plain step, and the ratio to it at each level."""
    script, argument = WORKLOADS[workload]
    with tempfile.TemporaryDirectory() as traces, contextlib.ExitStack() as stack:
        processes = [
            stack.enter_context(
                subprocess.Popen(
                    [options.python, HERE / script, argument],
                    env={**os.environ, **variables, "CLOCK": options.clock},
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                )
            )
            for variables in ({}, *(recorded(level, options.library.resolve(), traces) for level in levels))
        ]
        turns = [[take_turn(process) for process in processes] for _ in range(WARM_UP_TURNS + options.turns)]
    del turns[:WARM_UP_TURNS]
    medians = [statistics.median(turn[column] / turn[0] for turn in turns) for column in range(1, len(levels) + 1)]
    return statistics.median(turn[0] for turn in turns), medians


def measure(workload: str, options: argparse.Namespace) -> str:
    plain, medians = ratios(workload, LEVELS, options)
    return f"| {workload} | {plain * 1e3:.2f} ms | " + " | ".join(f"{ratio:.2f}x" for ratio in medians) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["mlp", "transformer"], help=", ".join(WORKLOADS))
    parser.add_argument("--python", default=sys.executable, help="an interpreter that has the frameworks")
    parser.add_argument("--library", type=Path, default=ROOT / "build" / LIBRARY)
    parser.add_argument("--turns", type=int, default=30)
    parser.add_argument("--clock", choices=["wall", "cpu"], default="wall", help="cpu leaves out waits for a busy core")
    options = parser.parse_args()
    if not options.library.is_file():
        parser.error(f"{options.library} is not built")
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"unknown workload: {', '.join(sorted(unknown))}")
    print("| Model | Plain step | " + " | ".join(LEVELS) + " |\n" + "|---" * (len(LEVELS) + 2) + "|")
    for workload in options.workloads:
        print(measure(workload, options), flush=True)


if __name__ == "__main__":
    main()
