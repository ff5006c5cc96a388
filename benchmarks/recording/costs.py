"""Measures what an audit and a recording cost at best and at worst, and how that grows with the program.

Every figure is processor time, of all processes, against the plain program in the same run. Programs use one thread.
"""

import argparse
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import overhead

PROGRAMS = overhead.HERE / "programs"
WHOLE_RUNS = {"generator_per_item.py": 50_000, "prints_much.py": 20_000, "nested_lists.py": 10_000}
# The smaller size of each. A script of None is generated.
GROWTH = {
    "Lines that each draw": (None, 250),
    "Lines that each draw, in a long file": (None, 1000),
    "Generators": ("generator_per_item.py", 5000),
    "Printed lines": ("prints_much.py", 20_000),
    "Nested lists": ("nested_lists.py", 10_000),
}


class Bench:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self._options, self._folder = options, folder
        self._python, self._samebits = options.python, str(options.build.resolve() / "samebits")

    def _run(self, *command: str, status: int = 0) -> tuple[float, str]:
        """Its processor time and its output."""

        def used() -> float:
            usage = resource.getrusage(resource.RUSAGE_CHILDREN)
            return usage.ru_utime + usage.ru_stime

        start = used()
        done = subprocess.run(command, cwd=self._folder, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if done.returncode != status:
            sys.exit(f"{' '.join(command)} ended with status {done.returncode}:\n{done.stdout}{done.stderr}")
        return used() - start, done.stdout + done.stderr

    def _plain(self, *program: str) -> tuple[float, str]:
        return self._run(self._python, *program)

    def _recorded(self, *program: str) -> tuple[float, str]:
        return self._run(self._samebits, "run", "--", self._python, *program)

    def _medians(self, samples: list[tuple[float, float]]) -> tuple[float, float]:
        return statistics.median(pair[0] for pair in samples), statistics.median(pair[1] for pair in samples)

    def audit(self) -> tuple[float, float]:
        before = self._plain("transformer.py")[0]
        audit = self._run(self._samebits, "audit", "--python", self._python, "transformer.py")[0]
        return (before + self._plain("transformer.py")[0]) / 2, audit

    def diff(self) -> tuple[float, float]:
        """With two planted changes, the second behind the first."""
        source = (self._folder / "transformer.py").read_text()
        changed = source.replace("is_causal=True", "is_causal=True, scale=0.1").replace("GELU()", "GELU('tanh')")
        (self._folder / "changed.py").write_text(changed)
        before = self._plain("transformer.py")[0]
        seconds, report = self._run(
            self._samebits, "diff", "--python", self._python, "transformer.py", "changed.py", status=1
        )
        if "different: 2 causes beyond rounding" not in report:
            sys.exit(f"diff did not find the two changes:\n{report}")
        return (before + self._plain("transformer.py")[0]) / 2, seconds

    def diff_memory(self, steps: int) -> int:
        """The peak of the largest process in KiB, for a scenario with two planted changes."""
        source = (overhead.ROOT / "scenarios/examples/clean_mlp.lua").read_text()
        (self._folder / "a.lua").write_text(source)
        (self._folder / "b.lua").write_text(source.replace("sb.tanh", "sb.relu").replace("lr = 0.01", "lr = 0.02"))
        command = [self._samebits, "diff", "--param", f"steps={steps}", "--param", "width=8", "a.lua", "b.lua"]
        child = subprocess.Popen(command, cwd=self._folder, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode != 1:
            sys.exit(f"{' '.join(command)} ended with status {child.returncode}")
        return usage.ru_maxrss

    def step(self, model: str) -> tuple[float, float]:
        library = self._options.build / overhead.LIBRARY
        options = argparse.Namespace(python=self._python, library=library, clock="cpu", turns=15)
        plain, (ratio,) = overhead.ratios(model, ("ops",), options)
        return plain, plain * ratio

    def loop(self) -> tuple[float, float]:
        def seconds(run: tuple[float, str]) -> float:
            return float(run[1].partition("cpu loop")[2].split()[0])

        program = "augments_each_sample.py", "1"
        turns = range(self._options.repeats)
        return self._medians([(seconds(self._plain(*program)), seconds(self._recorded(*program))) for _ in turns])

    def whole(self, *program: str) -> tuple[float, float]:
        turns = range(self._options.repeats)
        return self._medians([(self._plain(*program)[0], self._recorded(*program)[0]) for _ in turns])

    def growth(self, script: str | None, size: int) -> tuple[float, float]:
        def seconds(size: int) -> float:
            if script is None:
                lines = "total += random.random()\n" * size
                (self._folder / "lines.py").write_text(f"import random\nrandom.seed(0)\ntotal = 0\n{lines}print(total)")
            return self._recorded(script or "lines.py", str(size))[0]

        return self._medians([(seconds(size), seconds(10 * size)) for _ in range(self._options.repeats)])


def row(work: str, times: tuple[float, float], factor: float, allowance: float = 0) -> None:
    first, second = times
    goal = f"{factor:g}x" + (f" + {allowance} s" if allowance else "")
    met = "yes" if second <= factor * first + allowance else "no"
    print(f"| {work} | {first:.3g} s | {second:.3g} s | {second / first:.2f}x | {goal} | {met} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable, help="an interpreter that has PyTorch and NumPy")
    parser.add_argument("--build", type=Path, default=overhead.ROOT / "build")
    parser.add_argument("--repeats", type=int, default=3, help="of each short program; the median counts")
    options = parser.parse_args()
    if not (options.build / "samebits").is_file():
        parser.error(f"{options.build / 'samebits'} is not built")
    if not (python := shutil.which(options.python)):
        parser.error(f"{options.python} is not an executable")
    options.python = os.path.abspath(python)
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"  # waiting threads spin
    os.environ.pop("PYTHONUNBUFFERED", None)  # which would slow the plain runs

    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(PROGRAMS, folder, dirs_exist_ok=True)
        bench = Bench(options, Path(folder))
        print("| Work | Plain | Recorded | Ratio | Goal | Met |\n" + "|---" * 6 + "|")
        row("A step of the transformer", bench.step("transformer"), 1.3)
        row("A step of the MLP", bench.step("mlp"), 2.5)
        row("The loop of `augments_each_sample.py`", bench.loop(), 4)
        for script, size in WHOLE_RUNS.items():
            row(f"`{script} {size}`", bench.whole(script, str(size)), 4, 0.3)
        row("A default audit of `transformer.py`", bench.audit(), 4)
        row("A `diff` of `transformer.py` with two causes", bench.diff(), 10)
        print("\n| Recorded | Size 1 | Size 10 | Ratio | Goal | Met |\n" + "|---" * 6 + "|")
        for work, (program, size) in GROWTH.items():
            row(f"{work}: {size} and {10 * size}", bench.growth(program, size), 12)
        print("\n| Steps | Peak memory of a `diff` |\n|---|---|")
        for steps in (1000, 10_000):
            print(f"| {steps} | {bench.diff_memory(steps) / 1024:.1f} MiB |", flush=True)
    print(f"\nLoad average: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
