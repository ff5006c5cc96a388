"""Random generators: where each was seeded, and what it drew."""

import itertools
import math
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from samebits.recorder import intent, values
from samebits.recorder.journal import Journal
from samebits.recorder.native import Address, GeneratorKind, Purpose, Redraw, SeedSource, Value
from samebits.recorder.sites import Site
from samebits.recorder.steps import Steps

T = TypeVar("T")

# A stream repeats from where it was seeded, copied or restored, so its first draws tell nearly everything.
_DENSE_DRAWS = 4096
_SPARSE_INTERVAL = 256
_REMEMBERED_STATES = 1024
_CLOCK_SLACK_SECONDS = 300
_PREVIEW = 4
_STAGED = frozenset({"tensorflow", "jax"})  # their adapters tell trials and validation by themselves


class Origin(NamedTuple):
    """How a generator came by its state."""

    site: Site | None = None
    seed: str = ""
    source: SeedSource = SeedSource.ENTROPY
    thread: int = 0
    synthesis: set[str] | None = None
    setting: str = ""  # the point of a sweep; one seed for each point is the usual way to compare them
    private: bool = False  # a library made it for one call, from a seed it was given: its draws are not recorded


RESTORED = Origin(seed="a saved state", source=SeedSource.GIVEN)


class Generator:
    _numbers = itertools.count(1)

    def __init__(
        self, family: str, owner: str, origin: Origin, variant: str = "", kind: GeneratorKind = GeneratorKind.OBJECT
    ) -> None:
        self.kind = kind
        self.id = next(self._numbers)
        self.family, self.owner, self.origin, self.variant = family, owner, origin, variant
        self.announced_in: object = None
        self.draws = 0  # since it was seeded, in this step
        self.step = -1
        self.lock = threading.RLock()


def sequential(before: int, after: int) -> Address | None:
    """The address of a draw from the digests of the state around it; None if it read nothing."""
    return Address(before, 0, 0, 1, True) if before != after else None


def _is_clock_reading(seed: object) -> bool:
    if isinstance(seed, list | tuple):
        return any(_is_clock_reading(part) for part in seed)
    if not isinstance(seed, int | float) or not 0 < seed < 2**64:
        return False
    return any(abs(seed / unit - time.time()) < _CLOCK_SLACK_SECONDS for unit in (1, 1e3, 1e6, 1e9))


class Generators:
    def __init__(self, journal: Journal, steps: Steps) -> None:
        self._journal = journal
        self._saved: dict[int, Origin] = {}
        # What was drawn in this step since the program took a copy of a state, and whether it has put one back.
        self._replayable: set[tuple[object, ...]] | None = None
        self._rewound = False
        self.any_drew = False
        self._sweeps = intent.Sweeps()
        self._prepared: set[tuple[object, ...]] = set()  # what jobs have drawn before loading their checkpoint
        self.unseeded_sites: set[Site] = set()  # in the user's own code
        self.backward_passes: set[Site] = set()
        journal.on_finish.append(self._note_validation)
        steps.on_step.append(self._on_step)
        self._last_parent: Origin | None = None
        self.latest_steps: dict[Site, int] = {}  # at which each site drew
        # Digests of the global generators' states, by name, for checkpoints.
        self.global_states: dict[Generator, Callable[[], int]] = {}

    def _on_step(self) -> None:
        self._replayable, self._rewound = None, False

    def _replays(self, site: Site, address: Address) -> bool:
        """Whether the program rewound a generator to have this line draw the same again, as for a second gradient."""
        if self._replayable is None:
            return False
        key = address, site.op, site.line
        again = self._rewound and key in self._replayable
        self._replayable.add(key)
        return again

    def _prepares_again(self, site: Site, address: Address) -> bool:
        if self._journal.step >= 0 or not intent.prepares_job(site):
            return False
        key = address, site.op, site.line
        again = key in self._prepared
        self._prepared.add(key)
        return again

    def _note_validation(self) -> None:
        journal = self._journal
        if journal.trace.worker < 0 and _STAGED.isdisjoint(journal.details):
            training = [frame for site in self.backward_passes for frame in site.frames if not frame.library]
            for site in list(self.latest_steps):
                if intent.only_reported(site, training):
                    journal.trace.emit("influence", site=site, loss=False)

    def origin(self, seed: object, derived: bool = False) -> Origin:
        """Of a generator that is being seeded here; None asks the system for entropy."""
        context = self._journal.context
        site: Site | None = self._journal.sites.here("seed")
        if seed is None:
            return Origin(site, "", SeedSource.ENTROPY, context.thread)
        source = SeedSource.TIME if _is_clock_reading(seed) else SeedSource.GIVEN
        if derived:  # the line to repair is the one that seeded its parent
            site, source = self._last_parent.site if self._last_parent else site, SeedSource.DERIVED
        plain = isinstance(seed, int | float | str | list | tuple) and len(text := str(seed)) < 80
        shown = text if plain else f"{values.digest(seed):#x}"
        if context.synthesis is not None:
            context.synthesis.add(shown)
        return Origin(site, shown, source, context.thread, context.synthesis, self._setting())

    def _setting(self) -> str:
        """Only for programs without an optimizer, since there a new model shows where a sweep goes on."""
        details = self._journal.details
        if self._journal.step >= 0 or not _STAGED.isdisjoint(details):
            return ""
        return self._sweeps.point(with_floats="torch" not in details)

    def seeded(self, generator: Generator, origin: Origin) -> None:
        if self._journal.context.muted:
            return
        generator.origin, generator.draws = origin, 0
        if generator.announced_in is self._journal.trace:
            self._announce(generator)

    def saved(self, generator: Generator, state: int) -> None:
        """The program took a copy of the state. If it puts that back, the seed behind it is known again."""
        self._saved[state] = generator.origin
        if self._replayable is None and self._journal.step >= 0 and self._journal.trace.role != "helper":
            self._replayable = set()
        if len(self._saved) > _REMEMBERED_STATES:
            self._saved.pop(next(iter(self._saved)), None)

    def restored(self, generator: Generator, state: int) -> None:
        self._rewound = True
        origin = self._saved.get(state) or RESTORED._replace(site=self._journal.sites.here("seed"))
        self.seeded(generator, origin._replace(thread=self._journal.context.thread))

    def observe(
        self,
        generator: Generator,
        call: Callable[[], T],
        state: Callable[[], Any],
        record: Callable[[T, Any, Any], object],
    ) -> T:
        """Makes a draw by `call`, then has it recorded with the generator's state before and after."""
        journal = self._journal
        context = journal.context
        if generator.announced_in is not journal.trace:
            generator.lock, generator.draws = threading.RLock(), 0  # a fork may have copied it locked
        context.muted += 1
        try:
            if generator.origin.private or self._thinned(generator):
                return call()
            with generator.lock:  # or another thread's draw could get the same address
                before = state()
                result = call()
                with journal.guard(f"draws of {generator.family}"):
                    record(result, before, state())
                return result
        finally:
            context.muted -= 1

    def host_draw(
        self, generator: Generator, op: str, address: Address | None, result: object, purpose: Purpose
    ) -> None:
        site = self._journal.sites.here(op)
        if address and site.in_program:
            self.draw(generator, site, address, result, purpose, host=True)

    def draw(
        self, generator: Generator, site: Site, address: Address, result: object, purpose: Purpose, **fields: Any
    ) -> None:
        """`result` may be just its Value, where a preview costs too much. `fields` go into the Draw event."""
        journal = self._journal
        context = journal.context
        if generator.announced_in is not journal.trace:
            self._announce(generator)
        if purpose is Purpose.SEEDING:
            self._last_parent = generator.origin
        elif context.synthesis is not None and generator.origin.synthesis is context.synthesis:
            purpose = Purpose.SYNTHESIS
        elif purpose is Purpose.GENERAL and journal.trace.rank >= 0 and intent.split_by_rank(site):
            purpose = Purpose.ORDER
        if generator.origin.source in (SeedSource.ENTROPY, SeedSource.TIME) and not site.frames[0].library:
            self.unseeded_sites.add(site)
        value = result if isinstance(result, Value) else values.value_of(result)
        fields = {
            "site": site,
            "generator": generator.id,
            "address": address,
            "value": value,
            "collision_bits": _collision_bits(value),
            "preview": [] if value is result else values.numbers(result, _PREVIEW),
            "thread": context.thread,
            "purpose": purpose,
            **fields,
        }
        if self._replays(site, address) or self._prepares_again(site, address):
            fields["redraw"] = Redraw.REWOUND
        if context.frozen_draws is not None and fields.get("host") and context.is_tracing():
            context.frozen_draws.append(fields)
        else:
            self.emit(fields)

    def emit(self, fields: dict[str, Any], **more: Any) -> None:
        journal = self._journal
        self.latest_steps[fields["site"]] = journal.step
        usual = {"identity": journal.identity(fields["site"]), "evaluation": journal.evaluating()}
        event = {**usual, **fields, **more}
        journal.trace.emit("draw", recomputation=bool(event.get("redraw")), **event)

    def _thinned(self, generator: Generator) -> bool:
        step = self._journal.step
        if generator.step != step:
            generator.step, generator.draws = step, 0
        generator.draws += 1
        if generator.draws == _DENSE_DRAWS + 1:
            self._journal.gap(
                f"some draws of {generator.owner}",
                f"after {_DENSE_DRAWS} draws in one step without a new seed, one in {_SPARSE_INTERVAL} is recorded",
            )
        return generator.draws > _DENSE_DRAWS and generator.draws % _SPARSE_INTERVAL != 0

    def _announce(self, generator: Generator) -> None:
        origin = generator.origin
        generator.announced_in, self.any_drew = self._journal.trace, True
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
            sweep_point=values.digest(origin.setting) if origin.setting else 0,
        )


def _collision_bits(value: Value) -> float:
    """A low estimate. Discrete draws get none, and are known by their addresses alone."""
    return 16.0 * math.prod(value.shape) if value.dtype in ("float", "float32", "float64") else 0.0
