"""What a run produces: variables, metrics, what it prints and saves, and the digest over them."""

from samebits.recorder import values
from samebits.recorder.journal import Journal
from samebits.recorder.native import MASK, ResultKind, Value, combine, digest_text
from samebits.recorder.sites import Site


class Results:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.names: list[str] = []  # strings that are new in each run; written only once some text may contain them
        self.clear()

    def clear(self) -> None:
        self._final: dict[str, int] = {}
        self._history = 0
        self._incidental = 0
        self._history_of_threads = self._incidental_of_threads = 0  # sums, since threads run in any order
        self._names_written = 0
        self._has_saved = False

    def variable(self, site: Site, name: str, value: Value, label: str = "", optimizer: int = 0) -> None:
        """Records a variable. `name` pairs it across runs and in locks, so it must not change. Reports show `label`."""
        self._final[name] = value.digest
        if self._journal.trace.pooled:  # a worker's numbering of optimizers depends on which tasks it got
            name, label = self._in_thread("a variable"), label or name
        self._write(site, name, value, label=label, optimizer=optimizer)

    def output(self, site: Site, name: str, digest: int) -> None:
        """A result that no later one replaces, such as a prediction."""
        self._extend_history(digest)
        self._write(site, self._in_thread(name), Value(digest), kind=ResultKind.OUTPUT, label=name)

    def incidental(
        self, site: Site, name: str, digest: int, kind: ResultKind = ResultKind.OUTPUT, **fields: object
    ) -> None:
        """A result that enters the run's digest only if the run has no variables."""
        self.add_to_digest(digest)
        self._has_saved = True
        self._write(site, self._in_thread(name), Value(digest), kind=kind, incidental=True, **{"label": name, **fields})

    def printed(self, site: Site, text: str, exact: list[float], by_library: bool) -> None:
        """Records a printed line. Lines are paired by site, so that an extra line from a library shifts no other."""
        if self._names_written < len(self.names):
            self.write_names()
        journal = self._journal
        journal.trace.emit(
            "write",
            site=site,
            identity=journal.identity(site),
            variable=self._in_thread(f"text {site.key:016x}"),
            value=(combine(digest_text(text), *map(values.digest, exact)),),
            kind=ResultKind.PRINTED,
            incidental=True,
            text=text,
            exact=exact,
            by_library=by_library,
        )

    def leftover(self, site: Site, name: str, digest: int) -> None:
        self._write(site, name, Value(digest), kind=ResultKind.SAVED, incidental=True, by_library=True)

    def has_state(self) -> bool:
        """Whether the run has results other than printed text."""
        return bool(self._final or self._history or self._history_of_threads or self._has_saved)

    def write_names(self) -> None:
        for name in self.names[self._names_written :]:
            self._names_written += 1
            self._journal.trace.emit("name", text=name)

    def add_to_digest(self, digest: int) -> None:
        if strand := self._journal.context.strand:
            self._incidental_of_threads += combine(strand, digest)
        else:
            self._incidental = combine(self._incidental, digest)

    def metric(self, name: str, metric: object) -> None:
        journal = self._journal
        with journal.guard("metrics"):
            value = values.value_of(metric)
            self._extend_history(digest_text(name), value.digest)
            site = journal.sites.here("metric")
            name = self._in_thread(name) if journal.trace.pooled else name
            journal.trace.emit("metric", site=site, name=name, value=value, values=values.numbers(metric))

    def any(self) -> bool:
        return bool(self._final or any(self._totals()))

    def digest(self) -> str:
        if not self.any():
            return ""
        history, incidental = self._totals()
        parts = [history, 0 if self._final else incidental, values.digest(sorted(self._final.items()))]
        return f"{combine(0, *parts):016x}{combine(1, *parts):016x}"

    def _in_thread(self, name: str) -> str:
        """Adds the strand to a result's name, since runs are aligned by name."""
        strand = self._journal.context.strand
        return f"{name} in thread {strand & 0xFFFFFFFF:08x}" if strand else name

    def _extend_history(self, *digests: int) -> None:
        if strand := self._journal.context.strand:
            self._history_of_threads += combine(strand, *digests)
        else:
            self._history = combine(self._history, *digests)

    def _totals(self) -> tuple[int, int]:
        return (self._history + self._history_of_threads) & MASK, (
            self._incidental + self._incidental_of_threads
        ) & MASK

    def _write(self, site: Site, name: str, value: Value, **fields: object) -> None:
        identity = self._journal.identity(site)
        self._journal.trace.emit("write", site=site, identity=identity, variable=name, value=value, **fields)
