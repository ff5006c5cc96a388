"""Times the built command as a whole: a training step against PyTorch's, a full audit, and the rules on long traces.

What is compared takes turns, so that a change in the machine's speed falls on both sides alike.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SCENARIO = ROOT / "scenarios/examples/clean_mlp.lua"
TORCH_STEPS = ROOT / "benchmarks/recording/torch_steps.py"
# The batch, the width, and the steps of one turn.
MODELS = ((64, 128, 3000), (256, 4096, 40))
# The traces that are audited together, and the exit status that their audit has.
TRACES = {
    "clean_mlp.lua, as recorded": (("clean_mlp",), 0),
    "ops": (("ops",), 0),
    "a program's ops, draws and batches": (("program",), 0),
    "draws, each from its own stream": (("draws",), 0),
    "draws along one stream": (("one-stream",), 0),
    "draws that all repeat": (("repeated-draws",), 1),
    "two runs in which every op differs": (("ops", "parted-ops"), 1),
}

Row = Sequence[str]


@dataclass
class Usage:
    """What a command used, with all its child processes."""

    wall: float
    processor: float
    peak_bytes: int


def measure(*command: object, status: int = 0) -> Usage:
    with tempfile.TemporaryFile() as errors:
        start = time.perf_counter()
        process = subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL, stderr=errors)
        _, ending, used = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(ending)
        if process.returncode != status:
            errors.seek(0)
            sys.exit(f"{' '.join(map(str, command))} exited {process.returncode}\n{errors.read().decode()}")
    return Usage(wall, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024)


def output_of(*command: object) -> str:
    return subprocess.run([str(word) for word in command], stdout=subprocess.PIPE, text=True, check=True).stdout


def ratio(tops: Sequence[float], bottoms: Sequence[float]) -> str:
    ratios = [top / bottom for top, bottom in zip(tops, bottoms, strict=True)]
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def scenario_step(options: argparse.Namespace, batch: int, width: int, steps: int) -> float:
    """The start of the process and the tracing of the graph cancel out."""
    command = [options.build / "samebits", "run", "--threads=1", f"--param=batch={batch}", f"--param=width={width}"]
    short, long = (measure(*command, f"--param=steps={count}", SCENARIO) for count in (2, 2 + steps))
    return (long.processor - short.processor) / steps


def steps(options: argparse.Namespace) -> Iterator[Row]:
    if subprocess.run([options.python, "-c", "import torch"], capture_output=True, check=False).returncode != 0:
        sys.exit(f"{options.python} cannot import torch; name an interpreter that can with --python")
    yield "Batch", "Width", "samebits", "Eager PyTorch", "Speed-up"
    for batch, width, count in MODELS:
        command = [options.python, TORCH_STEPS, "mlp", str(batch), str(width)]
        same_clock = {**os.environ, "CLOCK": "cpu"}
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=same_clock
        ) as torch:
            assert torch.stdin and torch.stdout
            ours, theirs = [], []
            for _ in range(1 + options.turns):
                print(file=torch.stdin, flush=True)
                theirs.append(float(torch.stdout.readline()))
                ours.append(scenario_step(options, batch, width, count))
        del ours[0], theirs[0]  # the warm-up
        times = (f"{statistics.median(side) * 1e6:.0f} µs" for side in (ours, theirs))
        yield str(batch), str(width), *times, ratio(theirs, ours)


def audit(options: argparse.Namespace) -> Iterator[Row]:
    samebits = options.build / "samebits"
    yield "Devices", "Runs", "Unrecorded, summed", "Audit", "Ratio", "Ratio of processor time"
    for factors in ([], ["--vary=rerun,threads,mode"]):
        # This first audit also fills the driver's cache of compiled kernels.
        runs = json.loads(output_of(samebits, "audit", "--format=json", *factors, SCENARIO))["targets"][0]["runs"]
        cells = [[f"--{setting}={run[setting]}" for setting in ("mode", "device", "threads")] for run in runs]
        audits, plain = [], []
        for _ in range(options.turns):
            audits.append(measure(samebits, "audit", *factors, SCENARIO))
            plain.append([measure(samebits, "run", *cell, SCENARIO) for cell in cells])
        walls = [one.wall for one in audits], [sum(run.wall for run in turn) for turn in plain]
        yield (
            ", ".join(sorted({run["device"] for run in runs})),
            str(len(runs)),
            *(f"{statistics.median(side):.2f} s" for side in reversed(walls)),
            ratio(*walls),
            ratio([one.processor for one in audits], [sum(run.processor for run in turn) for turn in plain]),
        )


def write_trace(options: argparse.Namespace, kind: str, events: int, folder: Path) -> tuple[int, int]:
    """Writes about so many events. Gives how many there are, and how many of them are draws."""
    tool = options.build / "benchmarks/end_to_end/traces"

    def count() -> tuple[int, int]:
        (file,) = folder.glob("*.sbtrace")
        all_events, draws = map(int, output_of(tool, "count", file).split())
        return all_events, draws

    def record(steps: int) -> tuple[int, int]:
        # The events do not depend on the size of the tensors.
        settings = ["--param=batch=2", "--param=width=2", f"--param=steps={steps}"]
        measure(options.build / "samebits", "run", "--trace", folder, *settings, SCENARIO)
        return count()

    if kind == "clean_mlp":
        return record(max(1, events * 1000 // record(1000)[0]))
    folder.mkdir()
    measure(tool, kind, events, folder / "main.sbtrace")
    return count()


def rules(options: argparse.Namespace) -> Iterator[Row]:
    yield "Trace", "Events", "Events a second", "Time, over that of a tenth", "Peak memory", "Growth"
    for name, (kinds, status) in TRACES.items():
        with tempfile.TemporaryDirectory() as scratch:
            sizes = (options.events // 10, options.events)
            folders = [[Path(scratch, f"{kind}-{size}") for kind in kinds] for size in sizes]
            events, draws = [0, 0], [0, 0]
            for index, size in enumerate(sizes):
                for kind, folder in zip(kinds, folders[index], strict=True):
                    its_events, its_draws = write_trace(options, kind, size // len(kinds), folder)
                    events[index] += its_events
                    draws[index] += its_draws
            command = options.build / "samebits", "audit"
            turns = [[measure(*command, *runs, status=status) for runs in folders] for _ in range(options.turns)]
        short, long = ([turn[index].processor for turn in turns] for index in (0, 1))
        peaks = [max(turn[index].peak_bytes for turn in turns) for index in (0, 1)]
        unit, added = ("a draw", draws[1] - draws[0]) if draws[1] else ("an event", events[1] - events[0])
        yield (
            name,
            f"{events[1] / 1e6:.1f} M",
            f"{events[1] / statistics.median(long) / 1e6:.1f} M",
            ratio(long, short),
            f"{peaks[1] / 1e6:.0f} MB",
            f"{max(0, peaks[1] - peaks[0]) / added:.0f} B {unit}",
        )


PARTS = {"steps": steps, "audit": audit, "rules": rules}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench-end-to-end", description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"{', '.join(PARTS)}; default: all")
    parser.add_argument("--python", default="python3", help="an interpreter that has PyTorch, for the steps")
    parser.add_argument("--turns", type=int, default=5, help="default: 5")
    parser.add_argument("--events", type=int, default=10_000_000, help="in the longer traces; default: 10 million")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the build folder")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"unknown part: {', '.join(sorted(unknown))}")
    if options.turns < 1 or options.events < 10_000:
        parser.error("there must be at least 1 turn and 10000 events")
    for part in options.parts:
        for index, row in enumerate(PARTS[part](options)):
            print("| " + " | ".join(row) + " |" + ("\n" + "|---" * len(row) + "|" if index == 0 else ""), flush=True)
        print()


if __name__ == "__main__":
    main()
