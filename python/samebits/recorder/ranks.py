"""Reads a process's rank from the variables that launchers set."""

from collections.abc import Mapping
from typing import NamedTuple

_GLOBAL = ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID")
_LOCAL = "LOCAL_RANK"
# Each step of a Slurm job numbers its tasks from 0 again.
_VARIABLES = (*_GLOBAL, _LOCAL, "SLURM_STEP_ID")


class Rank(NamedTuple):
    number: int
    name: str  # pairs the process across runs; empty if nothing says that it has peers
    variable: str

    @property
    def is_local(self) -> bool:
        return self.variable == _LOCAL

    @property
    def may_be_a_launcher(self) -> bool:
        """Slurm and MPI often start one launcher on each node, which then numbers the real ranks."""
        return self.variable in _GLOBAL[1:]


def _number(environment: Mapping[str, str], *names: str) -> int | None:
    return next((int(environment[name]) for name in names if environment.get(name, "").isdecimal()), None)


def assignments(environment: Mapping[str, str]) -> str:
    """The launchers' variables as one string, which a child passes to `rank_in`."""
    return " ".join(f"{name}={environment[name]}" for name in _VARIABLES if name in environment)


def node_in(environment: Mapping[str, str]) -> int:
    return _number(environment, "NODE_RANK", "GROUP_RANK") or 0


def _slurm_rank(environment: Mapping[str, str], number: int) -> Rank | None:
    """The rank under Slurm. None for a batch script or a step's only task, which Slurm also numbers."""
    in_step = _number(environment, "SLURM_STEP_NUM_TASKS")
    in_batch_script = "SLURM_JOB_ID" in environment and "SLURM_STEP_ID" not in environment
    if number == 0 and (in_batch_script or (in_step or _number(environment, "SLURM_NTASKS")) == 1):
        return None
    return Rank(number, f"rank{number}" if number or in_step else "", "SLURM_PROCID")


def _local_rank(environment: Mapping[str, str], local: int) -> Rank:
    node, on_each = node_in(environment), _number(environment, "LOCAL_WORLD_SIZE")
    if node and on_each is None:  # the global rank is known only once the process joins its group
        return Rank(local, f"node{node}/rank{local}", _LOCAL)
    number = node * (on_each or 0) + local
    return Rank(number, f"rank{number}", _LOCAL)


def rank_in(environment: Mapping[str, str], inherited: str) -> Rank | None:
    """The rank that a launcher gave this process. Variables that it only `inherited` from a Python do not count."""
    known = inherited.split()

    def is_new(name: str) -> bool:
        return name in environment and f"{name}={environment[name]}" not in known

    for name in (*_GLOBAL, _LOCAL):
        number = _number(environment, name)
        if number is None:
            continue
        if name == "SLURM_PROCID":
            one_of_many = (_number(environment, "SLURM_STEP_NUM_TASKS") or 0) > 1
            if (is_new(name) or is_new("SLURM_STEP_ID")) and (one_of_many or not is_new(_LOCAL)):
                return _slurm_rank(environment, number)
        elif is_new(name):
            return _local_rank(environment, number) if name == _LOCAL else Rank(number, f"rank{number}", name)
    return None
