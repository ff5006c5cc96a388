"""What the runner asks of this run, from the environment."""

import os
from enum import IntEnum


class Level(IntEnum):
    RESULTS = 0
    DRAWS = 1
    OPS = 2


class Settings:
    def __init__(self) -> None:
        get = os.environ.get
        self.trace_dir = os.environ["SAMEBITS_TRACE_DIR"]
        self.target = get("SAMEBITS_TARGET", "")
        self.level = Level[get("SAMEBITS_RECORD", "ops").upper()]
        self.max_steps = int(os.environ["SAMEBITS_MAX_STEPS"]) if get("SAMEBITS_MAX_STEPS") else None
        self.eager = get("SAMEBITS_MODE") == "eager"
        # Runs that differ in these are other experiments, and no reruns.
        self.experiment = {
            name.removeprefix("SAMEBITS_").lower().replace("param_", "param.").replace("max_steps", "max-steps"): value
            for name, value in os.environ.items()
            if name in ("SAMEBITS_SEED", "SAMEBITS_MAX_STEPS") or name.startswith("SAMEBITS_PARAM_")
        }
        self.threads = get("SAMEBITS_THREADS")
        self.only_cpu = get("SAMEBITS_DEVICE") == "cpu"
        self.fill_memory = get("SAMEBITS_FILL") == "1"
        self.reverse_listings = get("SAMEBITS_REVERSE_LISTINGS") == "1"

    def for_header(self) -> dict[str, str]:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return {
            "mode": "eager" if self.eager else "graph",
            "device": "cpu",
            "threads": os.environ.get("OMP_NUM_THREADS") or str(cores),
            "hash-seed": os.environ.get("PYTHONHASHSEED", "random"),
            "record": self.level.name.lower(),
            **({"memory-fill": "on"} if self.fill_memory else {}),
            **self.experiment,
        }


# Unwritten memory is filled with this byte: a large, finite number in every floating-point type.
FILL_BYTE = 0x5A
