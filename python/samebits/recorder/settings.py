"""What the runner asks of this run, from the environment."""

import os
from enum import Enum, IntEnum


class Level(IntEnum):
    RESULTS = 0
    DRAWS = 1
    OPS = 2


class Pin(Enum):
    NONE = ""
    AUDIT = "audit"
    RUN = "run"  # for real training: also replaces seeds from the clock, and leaves `secrets` alone


class ClockMode(Enum):
    REAL = ""
    RECORD = "record"
    REPLAY = "replay"
    SHIFT = "shift"  # another date
    VARY = "vary"  # another date, and other durations


class Digests(Enum):
    """Who computes the digests of PyTorch's tensors."""

    OWN_DEVICE = ""
    HOST = "host"  # the same on every device, and slow
    TORCH = "device"  # PyTorch's ops even on the CPU, so that the devices' code can be tested there


class Settings:
    def __init__(self) -> None:
        get = os.environ.get
        self.trace_dir = os.environ["SAMEBITS_TRACE_DIR"]
        self.target = get("SAMEBITS_TARGET", "")
        self.level = Level[get("SAMEBITS_RECORD", "ops").upper()]
        self.max_steps = int(os.environ["SAMEBITS_MAX_STEPS"]) if get("SAMEBITS_MAX_STEPS") else None
        self.max_batches = int(os.environ["SAMEBITS_MAX_BATCHES"]) if get("SAMEBITS_MAX_BATCHES") else None
        self.eager = get("SAMEBITS_MODE") == "eager"
        # Runs that differ in these settings are different experiments, not reruns of one.
        self.experiment = {
            name.removeprefix("SAMEBITS_")
            .lower()
            .replace("param_", "param.")
            .replace("max_steps", "max-steps")
            .replace("max_batches", "max-batches"): value
            for name, value in os.environ.items()
            if name in ("SAMEBITS_SEED", "SAMEBITS_MAX_STEPS", "SAMEBITS_MAX_BATCHES", "SAMEBITS_NUMERICS")
            or name.startswith("SAMEBITS_PARAM_")
        }
        self.reproducible = get("SAMEBITS_NUMERICS") == "reproducible"
        self.threads = get("SAMEBITS_THREADS")
        self.only_cpu = get("SAMEBITS_DEVICE") == "cpu"
        self.fill_memory = get("SAMEBITS_FILL") == "1"
        self.reverse_listings = get("SAMEBITS_REVERSE_LISTINGS") == "1"
        self.probe_batches = get("SAMEBITS_PROBE_BATCHES") == "1"
        self.pin = Pin(get("SAMEBITS_PIN", ""))
        self.pin_seed = int(get("SAMEBITS_PIN_SEED", 0)) + bool(get("SAMEBITS_VARY_ENTROPY"))
        self.clock = ClockMode(get("SAMEBITS_CLOCK", ""))
        self.readings = get("SAMEBITS_READINGS", "")  # the folder of the baseline's readings
        self.scratch = get("SAMEBITS_SCRATCH", "")  # a folder that only this run's processes share
        self.perturb = get("SAMEBITS_PERTURB", "")  # a file with the handles of the draws to perturb
        self.perturb_variant = int(get("SAMEBITS_PERTURB_VARIANT", 0))
        self.perturb_first_row = get("SAMEBITS_PERTURB_FIRST_ROW") == "1"
        # For `diff`: the steps whose data flow is recorded, and which values to save or to splice.
        self.flow_steps = frozenset(map(int, get("SAMEBITS_FLOW_STEPS", "").split()))
        self.flow_values = get("SAMEBITS_FLOW_VALUES", "")
        self.saves = get("SAMEBITS_FLOW_SAVES", "")
        self.splices = get("SAMEBITS_FLOW_SPLICES", "")
        self.moved_from, self.moved_to = get("SAMEBITS_MOVED_FROM", ""), get("SAMEBITS_MOVED_TO", "")
        self.for_version1_lock = get("SAMEBITS_VERSION1_LOCK") == "1"
        hosted = self.for_version1_lock or self.flow_steps
        self.digests = Digests.HOST if hosted else Digests(get("SAMEBITS_DIGESTS", ""))
        self.time_budget = float(get("SAMEBITS_TIME_BUDGET", "inf"))  # seconds, for a run that may be far slower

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
