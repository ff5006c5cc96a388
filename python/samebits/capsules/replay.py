"""Reproduces a fault of one PyTorch op from the .npz file beside this script. Needs only PyTorch and NumPy.

Exit status: 1 if the fault shows, 0 if it does not, 2 for a bad file, 3 if the op could not run.
Written by `samebits audit --capsules DIR`.
"""

import argparse
import json
import platform
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

try:
    import numpy as np
    import torch
except ImportError as missing:
    print(missing, file=sys.stderr)
    sys.exit(3)

VERSION = 1
MOST_TRIES = 2000
PATIENCE = 10  # seconds
MOST_THREADS = 1024
CONSTANTS = (torch.dtype, torch.layout, torch.memory_format)


class Invalid(Exception):
    """The file is no capsule that this script can run."""


@dataclass
class Sighting:
    tries: int
    result: Any
    reference: Any  # an earlier repeat, or the result with the other number of threads

    def conflict(self) -> dict[str, Any] | None:
        result, reference = self.result.reshape(-1), self.reference.reshape(-1)
        differs = (result != reference) & ((result == result) | (reference == reference))  # all NaNs are alike
        if not differs.any():
            return None
        index = int(differs.nonzero()[0])
        return {
            "differing_elements": int(differs.sum()),
            "elements": len(result),
            "index": index,
            "result": repr(result[index].item()),
            "reference": repr(reference[index].item()),
        }


def find_op(name: str, overload: str) -> Any:
    """Only ATen's kernels on tensors: a capsule must not reach files or the interpreter."""
    qualified = f"aten::{name}" if overload == "default" else f"aten::{name}.{overload}"
    if not (name + overload).isidentifier() or name == "from_file" or not torch._C._dispatch_has_kernel(qualified):
        raise Invalid(f"{qualified!r} is none of this PyTorch's kernels on tensors")
    op = getattr(getattr(torch.ops.aten, name), overload)
    if not any("Tensor" in str(argument.type) for argument in op._schema.arguments):
        raise Invalid(f"{qualified!r} takes no tensor")
    return op


def constant(name: str) -> Any:
    value = vars(torch).get(name)
    if not isinstance(value, CONSTANTS):
        raise Invalid(f"{name!r} is no dtype, layout or memory format")
    return value


def decode(argument: Any, tensors: list[Any], device: str) -> Any:
    if isinstance(argument, list):
        return [decode(item, tensors, device) for item in argument]
    if not isinstance(argument, dict):
        return argument
    if "input" in argument:
        return tensors[argument["input"]]
    return torch.device(device) if "device" in argument else constant(argument["constant"])


def tensors_in(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from tensors_in(item)
    elif isinstance(value, torch.Tensor):
        yield value


def attempt(call: dict[str, Any], inputs: list[Any]) -> Sighting:
    """Runs the op twice, each time on its own copy of the inputs, which it may write to."""
    op = find_op(call["op"], call["overload"])
    results = []
    for threads in (call["reference_threads"], call["threads"]):
        if threads != torch.get_num_threads():
            torch.set_num_threads(threads)
        if torch.Tag.nondeterministic_seeded in op.tags:
            torch.manual_seed(0)  # other random numbers would be no fault
        tensors = [tensor.clone() for tensor in inputs]
        keywords = {name: decode(value, tensors, call["device"]) for name, value in call["keywords"].items()}
        result = op(*decode(call["arguments"], tensors, call["device"]), **keywords)
        results.append(list(tensors_in(tensors if result is None else result))[call["output"]])
    return Sighting(1, results[1], results[0])


def seek(call: dict[str, Any], inputs: list[Any]) -> Sighting:
    deadline = time.monotonic() + PATIENCE
    for tries in range(1, MOST_TRIES + 1):
        sighting = attempt(call, inputs)
        sighting.tries = tries
        if sighting.conflict() or time.monotonic() > deadline:
            break
    return sighting


def observation(device: str, sighting: Sighting) -> dict[str, Any]:
    environment = {
        "torch": str(torch.__version__),
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        "cpu": torch.backends.cpu.get_cpu_capability(),
    }
    if device.startswith("cuda"):
        environment |= {"device name": torch.cuda.get_device_name(device), "cuda": str(torch.version.cuda)}
    return {"device": device, "tries": sighting.tries, "conflict": sighting.conflict(), "environment": environment}


def apply_flags(flags: dict[str, Any]) -> None:
    torch.use_deterministic_algorithms(bool(flags["deterministic"]), warn_only=True)
    torch.backends.cudnn.deterministic = bool(flags["cudnn_deterministic"])
    torch.backends.cudnn.benchmark = bool(flags["cudnn_benchmark"])


def read_tensor(array: Any, description: dict[str, Any]) -> Any:
    """Kernels are chosen by layout, so the axes get back their order in memory."""
    order = description["order"]
    tensor = torch.from_numpy(array).to(constant(description["dtype"])).permute(order).contiguous()
    return tensor.permute([order.index(axis) for axis in range(len(order))])


def read(file: Path) -> tuple[dict[str, Any], list[Any], Sighting]:
    try:
        with np.load(file, allow_pickle=False) as arrays:
            call = json.loads(arrays["capsule"].tobytes())
            if call["version"] > VERSION:
                raise Invalid(
                    f"the capsule has format version {call['version']}, and this script reads up to version {VERSION}"
                )
            inputs = [read_tensor(arrays[f"input{i}"], entry) for i, entry in enumerate(call["inputs"])]
            outputs = [torch.from_numpy(arrays[name]) for name in ("result", "reference")]
        find_op(call["op"], call["overload"])
        if not all(1 <= call[name] <= MOST_THREADS for name in ("threads", "reference_threads")):
            raise Invalid("it asks for an impossible number of threads")
        for argument in (call["arguments"], *call["keywords"].values()):
            decode(argument, inputs, "cpu")
        apply_flags(call["flags"])
        recorded = Sighting(int(call["tries"]), *outputs)
        recorded.conflict()
        call["device"], call["environment"] = str(call["device"]), dict(call["environment"])
    except Invalid:
        raise
    except OSError as error:
        raise Invalid(f"cannot read it: {error}") from error
    except Exception as error:
        raise Invalid(f"not a capsule, or a damaged one ({type(error).__name__}: {error})") from error
    return call, inputs, recorded


def replay(file: Path, device: str | None) -> dict[str, Any]:
    call, inputs, recorded = read(file)
    outcome = {
        "op": f"aten::{call['op']}.{call['overload']}",
        "fault": "unstable" if call["threads"] == call["reference_threads"] else "threads",
        "inputs": [
            {"dtype": entry["dtype"], "shape": list(tensor.shape), "synthetic": entry.get("synthetic") is True}
            for tensor, entry in zip(inputs, call["inputs"], strict=True)
        ],
        "kernel": None,
        "recorded": {
            "device": call["device"],
            "tries": recorded.tries,
            "conflict": recorded.conflict(),
            "environment": call["environment"],
        },
    }
    call["device"] = device or call["device"]
    try:
        # Scalars and indices may stay on the CPU beside an op on another device.
        placed = [
            tensor if entry.get("on_host") else tensor.to(call["device"])
            for tensor, entry in zip(inputs, call["inputs"], strict=True)
        ]
        replayed = observation(call["device"], seek(call, placed))
    except Exception as error:
        return outcome | {"replayed": None, "verdict": "not-run", "why": f"{type(error).__name__}: {error}"}
    return outcome | {"replayed": replayed, "verdict": "shown" if replayed["conflict"] else "not-shown", "why": None}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, default=Path(__file__).with_suffix(".npz"))
    parser.add_argument("--device", help="cpu, cuda, cuda:1... Default: the recorded one.")
    parser.add_argument("--json", type=Path, metavar="FILE", help="Write the outcome there too.")
    options = parser.parse_args()
    try:
        outcome = replay(options.file, options.device)
    except Invalid as error:
        print(f"{options.file}: {error}", file=sys.stderr)
        return 2
    if options.json:
        options.json.write_text(json.dumps(outcome))
    for name in ("op", "inputs", "recorded", "replayed", "why"):
        if outcome[name]:
            print(f"{name}: {json.dumps(outcome[name])}")
    if not all(entry["synthetic"] for entry in outcome["inputs"]):
        print("The inputs that are not synthetic hold the audited run's own values.")
    status, conclusion = {
        "shown": (1, "The fault shows: the same inputs gave two results."),
        "not-shown": (0, "The fault does not show."),
        "not-run": (3, "The op was not run."),
    }[outcome["verdict"]]
    print(conclusion)
    return status


if __name__ == "__main__":
    sys.exit(main())
