"""Times PyTorch's steps under reproducible numerics and under its own, on equal threads.

The two processes take turns, so that a change in the machine's speed falls on both alike. The times are added to a
file of Google Benchmark's format, for `samebits bench`.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
MODELS = ("transformer", "convolutional", "resnet18", "mobilenet_v2", "distilgpt2_forward", "distilgpt2_decoding")
NUMERICS = ("native", "reproducible")
WARM_UP_TURNS = 2
SETTLING_SECONDS = 0.03  # OpenMP's threads spin for a while after a turn, on the cores that the next one needs


def take_turn(process: subprocess.Popen[str]) -> float:
    assert process.stdin and process.stdout
    time.sleep(SETTLING_SECONDS)
    print(file=process.stdin, flush=True)
    answer = process.stdout.readline()
    if not answer:
        sys.exit("a model failed; the interpreter needs torch, torchvision and transformers")
    return float(answer)


def measure(model: str, threads: int, options: argparse.Namespace) -> list[list[float]]:
    """For each turn, the seconds of a step under each numerics."""
    variables = {
        "PYTHONPATH": f"{ROOT / 'python'}:{ROOT / 'benchmarks/recording'}",
        "SAMEBITS_LIBRARY": str(options.build.resolve() / "python/native/libsamebits_recorder.so"),
        "CLOCK": options.clock,
        "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    }
    with contextlib.ExitStack() as stack:
        processes = [
            stack.enter_context(
                subprocess.Popen(
                    [options.python, HERE / "models.py", model, numerics, str(threads)],
                    env=os.environ | variables,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                )
            )
            for numerics in NUMERICS
        ]
        turns = [[take_turn(process) for process in processes] for _ in range(WARM_UP_TURNS + options.turns)]
    return turns[WARM_UP_TURNS:]


def keep(path: Path, prefix: str, turns: list[list[float]]) -> None:
    """Replaces the file's earlier times of this model."""
    results = json.loads(path.read_text()) if path.exists() else {"context": {}, "benchmarks": []}
    results["benchmarks"] = [row for row in results["benchmarks"] if not row["name"].startswith(prefix)]
    results["benchmarks"] += [
        {"name": prefix + numerics, "run_type": "iteration", "real_time": seconds, "time_unit": "s"}
        for turn in turns
        for numerics, seconds in zip(NUMERICS, turn, strict=True)
    ]
    draft = path.with_suffix(".draft")
    draft.write_text(json.dumps(results, indent=1))
    draft.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench-pytorch", description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help=f"{', '.join(MODELS)}; default: all")
    parser.add_argument("--python", default="python3", help="an interpreter with torch, torchvision and transformers")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2], help="default: 1 2")
    parser.add_argument("--turns", type=int, default=15, help="default: 15")
    parser.add_argument("--clock", choices=["wall", "cpu"], default="wall", help="cpu leaves out waits for a busy core")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the build folder")
    parser.add_argument("--out", type=Path, help="default: benchmarks.json in the build folder")
    options = parser.parse_args()
    if unknown := set(options.models) - set(MODELS):
        parser.error(f"unknown model: {', '.join(sorted(unknown))}")
    if options.turns < 2 or min(options.threads) < 1:
        parser.error("there must be at least 2 turns and 1 thread")
    print("| Model | Threads | PyTorch's step | Price | Its quartiles |\n|---|---|---|---|---|")
    for model in options.models:
        for threads in options.threads:
            turns = measure(model, threads, options)
            keep(options.out or options.build / "benchmarks.json", f"price/{model}/threads_{threads}/pytorch/", turns)
            plain = statistics.median(native for native, _ in turns)
            low, price, high = statistics.quantiles(ours / native for native, ours in turns)
            print(f"| {model} | {threads} | {plain * 1e3:.1f} ms | {price:.2f} | {low:.2f} to {high:.2f} |", flush=True)


if __name__ == "__main__":
    main()
