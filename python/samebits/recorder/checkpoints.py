"""Checkpoint events: the state of training in parts, as every framework's adapter reports it."""

import re
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from samebits.recorder import reach
from samebits.recorder.journal import Journal
from samebits.recorder.sites import Site

_FILLERS = ("self", "get", "list")


class Uptake(IntEnum):
    UNKNOWN = 0
    TAKEN = 1
    IGNORED = 2
    UNUSED = 3


class Saver(IntEnum):
    PYTORCH = 0
    TENSORFLOW = 1
    KERAS = 2
    ORBAX = 3


class StateKind(IntEnum):
    OTHER = 0
    WEIGHTS = 1
    OPTIMIZER = 2
    RATE = 3
    SCHEDULE = 4
    BUFFERS = 5
    TRANSIENT_BUFFERS = 6
    COPY = 7
    GENERATOR = 8


@dataclass
class Part:
    """A StatePart of audit/trace/events.h."""

    name: str
    kind: StateKind
    digest: int
    getter: str = ""
    setter: str = ""
    key: int = 0
    elements: int = 0
    made_at: Site | int = 0
    snapshot: bool = False
    entry: str = ""
    stored: bool = False
    contents: frozenset[int] = frozenset()  # the digests by which it is found in a stored object

    def __post_init__(self) -> None:
        words = [
            word for word in re.findall(r"[^\W_]+", self.getter.replace(".state_dict()", "")) if word not in _FILLERS
        ]
        self.entry = reach.subscript("_".join(words))  # a suggestion, until it is found in a file

    def fields(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "contents"}


def emit(journal: Journal, site: Site, step: int, parts: list[Part], **fields: object) -> None:
    """Writes a checkpoint event. The first part must be the weights."""
    state = {part.name: part.digest for part in parts}
    described = [part.fields() for part in parts]
    journal.trace.emit(
        "checkpoint", site=site, step=step, state=state, weights=parts[0].digest, parts=described, **fields
    )
