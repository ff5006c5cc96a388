"""Measures what keeping a program from the real files adds to one run, as a ratio to the same run with --in-place.

The two take turns, so that a change in the machine's speed falls on both alike.
"""

import argparse
import resource
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SEEDED = "import random; random.seed(1); print(random.random())\n"
FILES = 2000
WORKLOADS = {
    "start Python": "",
    "import PyTorch and make an optimizer": "import torch\ntorch.optim.SGD([torch.zeros(1)], lr=1)",
    f"read {FILES:,} files 10 times": f"for i in range({FILES * 10}): open(f'data/{{i % {FILES}}}').read()",
    f"write {FILES:,} files": f"for i in range({FILES}): open(f'out/{{i}}', 'w').write('x')",
}


def processor_time() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_run(source: str, flags: list[str], options: argparse.Namespace) -> tuple[float, float]:
    """The processor time and the wall time of an audit with one run."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "train.py").write_text(SEEDED + source)
        (folder / "out").mkdir()
        (folder / "data").mkdir()
        for index in range(FILES):
            (folder / "data" / str(index)).write_text("x")
        command = [options.samebits.resolve(), "audit", "--vary=none", "--python", options.python, *flags, "train.py"]
        processor, wall = processor_time(), time.perf_counter()
        subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, check=True)
        return processor_time() - processor, time.perf_counter() - wall


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default="python3", help="an interpreter that has PyTorch")
    parser.add_argument("--samebits", type=Path, default=ROOT / "build/samebits")
    parser.add_argument("--turns", type=int, default=7)
    options = parser.parse_args()
    print("| Program | In place | Processor time | Wall time |\n|---|---|---|---|")
    for name, source in WORKLOADS.items():
        turns = [
            (time_run(source, ["--in-place"], options), time_run(source, [], options)) for _ in range(options.turns)
        ]
        plain = statistics.median(in_place[1] for in_place, _ in turns)
        ratios = [statistics.median(layered[kind] / in_place[kind] for in_place, layered in turns) for kind in (0, 1)]
        print(f"| {name} | {plain:.2f} s |", *(f"{ratio:.2f}x |" for ratio in ratios))


if __name__ == "__main__":
    main()
