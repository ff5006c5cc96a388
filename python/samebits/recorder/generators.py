"""Records random generators for all adapters: where each was seeded, and what it drew.

An adapter keeps a `Generator` for each of its library's generators, and reports seeds, saves and restores. A generator
is *announced* with a seed event only at its first draw in each trace, so unused ones cost nothing.

Each draw has an *address*, which says what part of the stream it read. For a counter-based generator that is the key
and the range of counters. For a sequential one it is a digest of the state before the draw. Rules find reuse by
overlapping addresses, not by equal values.

Each draw also has a *handle*, which is the same in every run. The runner lists handles for a replay, and `observe`
perturbs those draws (see perturbation.py).

A host draw that is made while a framework traces a function is *frozen*: its value becomes a constant of the graph. Its
event is kept, and written again at each execution (see staging.py).
"""

import itertools
import math
import os
from _thread import RLock
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from samebits.recorder import sites, values
from samebits.recorder.ancestry import Ancestry
from samebits.recorder.clock import Clock
from samebits.recorder.journal import Journal
from samebits.recorder.native import Address, GeneratorKind, Purpose, Redraw, SeedSource, Value
from samebits.recorder.perturbation import Perturbation
from samebits.recorder.settings import ClockMode, Pin
from samebits.recorder.sites import Site

T = TypeVar("T")

# Later draws in a step are only sampled. A repeat begins where a stream was seeded, copied or restored, so the first
# draws show nearly every one.
_DENSE_DRAWS = 4096
_SPARSE_INTERVAL = 256
_REMEMBERED_STATES = 1024
_PREVIEW = 4
_PLAIN_SEEDS = (int, float, str, list, tuple)
_FLOATS = frozenset({"float", "float32", "float64"})

_new_tuple = tuple.__new__  # a named tuple's own constructor takes several times as long


class Origin(NamedTuple):
    """How a generator got its state."""

    site: Site | None = None
    seed: str = ""
    source: SeedSource = SeedSource.ENTROPY
    thread: int = 0
    synthesis: set[str] | None = None
    library: str = ""  # the package that seeded it, unless the user's own code did
    copied: bool = False
    pinned: bool = False


RESTORED = Origin(seed="a saved state", source=SeedSource.GIVEN, copied=True)


class Generator:
    _numbers = itertools.count(1)

    def __init__(
        self, family: str, owner: str, origin: Origin, variant: str = "", kind: GeneratorKind = GeneratorKind.OBJECT
    ) -> None:
        self.kind = kind
        self.legacy = False  # of its library's older class, such as NumPy's RandomState
        self.id = next(self._numbers)
        self.family, self.owner, self.origin, self.variant = family, owner, origin, variant
        self.announced_in: object = None
        self.seeded_by = os.getpid()  # in any other process it is a copy
        self.draws = 0  # in this step, since it was last seeded
        self.step = -1
        self.lock = RLock()
        self.locks = {self.seeded_by: self.lock}  # by process, since a fork may copy a lock while it is held


def sequential(before: int, after: int) -> Address | None:
    """A sequential generator's address, from its state's digests before and after a draw. None if it read nothing."""
    return _new_tuple(Address, (before, 0, 0, 1, True)) if before != after else None


class Generators:
    def __init__(self, journal: Journal, ancestry: Ancestry, clock: Clock) -> None:
        self._journal, self._ancestry, self._clock = journal, ancestry, clock
        self.perturbation = Perturbation(journal.settings)
        self._saved: dict[int, Origin] = {}
        # The draws of this step since the program saved a generator's state, and whether it has restored one.
        self._replayable: set[tuple[object, ...]] | None = None
        self._rewound = False
        self._last_parent: Origin | None = None
        self.latest_steps: dict[Site, int] = {}  # the step at which each site last drew
        # For checkpoints: a function that digests the state of each global generator.
        self.global_states: dict[Generator, Callable[[], int]] = {}
        # The origin of a global generator that the program has not seeded.
        self.unseeded = Origin(pinned=journal.settings.pin is not Pin.NONE)

    def on_step(self) -> None:
        self._replayable, self._rewound = None, False

    def _replays(self, replayable: set[tuple[object, ...]], site: Site, address: Address) -> bool:
        """Whether the program rewound a generator so that this line draws the same again, as for a second gradient."""
        key = address, site.op, site.line
        again = self._rewound and key in replayable
        replayable.add(key)
        return again

    def origin(self, seed: object, derived: bool = False, pinned: bool = False) -> Origin:
        """The origin of a generator that is being seeded now. A seed of None means entropy, which may be `pinned`."""
        context, settings = self._journal.context, self._journal.settings
        site: Site | None = self._journal.sites.here("seed")
        library = _calling_package()
        if seed is None:
            pinned = pinned and settings.pin is not Pin.NONE
            return Origin(site, "", SeedSource.ENTROPY, context.thread, library=library, pinned=pinned)
        source = SeedSource.TIME if self._clock.explains(seed) else SeedSource.GIVEN
        if derived:  # the line to repair is the one that seeded its parent
            site, source = self._last_parent.site if self._last_parent else site, SeedSource.DERIVED
        plain = isinstance(seed, _PLAIN_SEEDS) and len(text := str(seed)) < 80
        shown = text if plain else f"{values.digest(seed):#x}"
        if context.synthesis is not None:
            context.synthesis.add(shown)
        pinned = source is SeedSource.TIME and (settings.clock is not ClockMode.REAL or settings.pin is Pin.RUN)
        return _new_tuple(Origin, (site, shown, source, context.thread, context.synthesis, library, False, pinned))

    def seeded(self, generator: Generator, origin: Origin) -> None:
        if self._journal.context.muted:
            return
        generator.origin, generator.draws, generator.seeded_by = origin, 0, os.getpid()
        if generator.announced_in is self._journal.trace:
            self._announce(generator)

    def saved(self, generator: Generator, state: int) -> None:
        """Notes that the program copied the state, so that its origin is known again if the program restores it."""
        self._saved[state] = generator.origin
        if self._replayable is None and self._journal.step >= 0 and self._journal.trace.role != "helper":
            self._replayable = set()
        if len(self._saved) > _REMEMBERED_STATES:
            self._saved.pop(next(iter(self._saved)), None)

    def restored(self, generator: Generator, state: int) -> None:
        self._rewound = True
        origin = self._saved.get(state) or RESTORED._replace(site=self._journal.sites.here("seed"))
        self.seeded(generator, origin._replace(thread=self._journal.context.thread, copied=True))

    def observe(
        self,
        generator: Generator,
        call: Callable[[], T],
        state: Callable[[], Any],
        record: Callable[[T, Any, Any], int],
        perturb: Callable[[T, int], T],
    ) -> T:
        """Makes a draw with `call`, and records it.

        `record` gets the result and the generator's state before and after, and returns the draw's handle. If this run
        is to perturb that draw, `perturb` gets the result and the handle, and returns another result.
        """
        journal = self._journal
        context = journal.context
        if generator.announced_in is not journal.trace:
            # Threads that make their first draws at once must get the same lock.
            generator.lock, generator.draws = generator.locks.setdefault(os.getpid(), RLock()), 0
        if generator.step != journal.step:
            generator.step, generator.draws = journal.step, 0
        generator.draws += 1
        context.muted += 1
        try:
            if generator.draws > _DENSE_DRAWS and self._thinned(generator):
                return call()
            with generator.lock:  # or another thread's draw could get the same address
                before = state()
                result = call()
                try:
                    handle = record(result, before, state())
                    if handle in self.perturbation.handles:
                        return perturb(result, handle)
                except Exception as error:
                    journal.failed(f"draws of {generator.family}", error)
                return result
        finally:
            context.muted -= 1

    def host_draw(
        self, generator: Generator, op: str, address: Address | None, result: object, purpose: Purpose
    ) -> int:
        """Records a host draw at the current site. Returns its handle, or 0 if it is not recorded."""
        site = self._journal.sites.here(op)
        if not address or not site.in_program:
            return 0
        handle = self.handle(site)
        self.draw(generator, site, address, result, purpose, host=True, handle=handle)
        return handle

    def handle(self, site: Site) -> int:
        """The handle of the next draw at `site`. It does not depend on the step, since workers run ahead of steps."""
        return self._ancestry.next(site.key)

    def draw(
        self, generator: Generator, site: Site, address: Address, result: object, purpose: Purpose, **fields: Any
    ) -> dict[str, Any]:
        """Records a draw and returns its event. `result` may be only a Value, where a preview would cost too much."""
        journal = self._journal
        context = journal.context
        if generator.announced_in is not journal.trace:
            self._announce(generator)
        if purpose is Purpose.SEEDING:
            self._last_parent = generator.origin
        elif context.synthesis is not None and generator.origin.synthesis is context.synthesis:
            purpose = Purpose.SYNTHESIS
        value = result if isinstance(result, Value) else values.value_of(result)
        fields = {
            "site": site,
            "generator": generator.id,
            "address": address,
            "value": value,
            # A low estimate. Discrete draws get 0, so only their addresses can show a repeat.
            "collision_bits": 16.0 * math.prod(value.shape) if value.dtype in _FLOATS else 0.0,
            "preview": [] if value is result else values.numbers(result, _PREVIEW),
            "thread": context.thread,
            "purpose": purpose,
            **fields,
        }
        if self._replayable is not None and self._replays(self._replayable, site, address):
            fields["redraw"] = Redraw.REWOUND
        elif (drawn := context.drawn_in_call) is not None and generator.origin.library and site.frames[0].library:
            if context.helps_a_call or (address, site) in drawn:
                fields["redraw"] = Redraw.SAME_CALL
            drawn.add((address, site))
        if context.frozen_draws is not None and fields.get("host") and context.is_tracing():
            context.frozen_draws.append(fields)
        else:
            self.emit(fields)
        return fields

    def emit(self, fields: dict[str, Any], **more: Any) -> None:
        journal, site = self._journal, fields["site"]
        self.latest_steps[site] = journal.step
        event = {"evaluation": journal.evaluating(), **fields, **more}
        if "identity" not in event:
            event["identity"] = journal.identity(site)
        event["recomputation"] = bool(event.get("redraw"))
        journal.trace.emit("draw", **event)

    def _thinned(self, generator: Generator) -> bool:
        if generator.draws == _DENSE_DRAWS + 1:
            self._journal.gap(
                f"some draws of {generator.owner}",
                f"after {_DENSE_DRAWS} draws in one step without a new seed, one in {_SPARSE_INTERVAL} is recorded",
            )
        return generator.draws % _SPARSE_INTERVAL != 0

    def _announce(self, generator: Generator) -> None:
        origin = generator.origin
        generator.announced_in = self._journal.trace
        # A generator that was never seeded has no site, so name the library that first draws from it.
        library = origin.library if origin.site or origin.source is not SeedSource.ENTROPY else _calling_package()
        self._journal.trace.emit(
            "seed",
            site=origin.site or 0,
            generator=generator.id,
            family=generator.family,
            seed=origin.seed,
            source=origin.source,
            variant=generator.variant,
            owner=generator.owner,
            thread=origin.thread,
            kind=generator.kind,
            library="" if library == generator.family.partition(" ")[0] else library,
            copied=origin.copied or generator.seeded_by != os.getpid(),
            pinned=origin.pinned,
            legacy=generator.legacy,
        )


def _calling_package() -> str:
    """The library that the user's line called on the way here. Empty if the line called us directly."""
    for frame in reversed(sites.library_frames()):
        if sites.owners[frame.f_code.co_filename] is sites.Owner.LIBRARY:
            return str(frame.f_globals.get("__name__", "")).partition(".")[0]
    return ""
