"""Records items that arrive in an unspecified order: a folder's entries, and a pool's results as its tasks finish."""

import functools
import os
from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import Any

from samebits.recorder import sites, values
from samebits.recorder.core import Recorder
from samebits.recorder.hooks import Function, wrap
from samebits.recorder.native import OpKind, SiteRole, Value, combine, digest_text
from samebits.recorder.settings import Pin
from samebits.recorder.sites import Site

_WHAT = "listing and completion order"


class _Scan:
    """Stands in for the iterator of os.scandir."""

    def __init__(self, scan: Any, entries: Iterator[Any]) -> None:
        self.close, self._entries = scan.close, entries

    def __iter__(self) -> "_Scan":
        return self

    def __next__(self) -> Any:
        return next(self._entries)

    def __enter__(self) -> "_Scan":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class _Arrivals:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    def install(self) -> None:
        recorder = self._recorder
        self._wrap_listings(os, "listdir")
        wrap(os, "walk", self._walk)
        wrap(os, "scandir", self._scan)
        os.supports_fd |= {os.listdir, os.scandir}  # shutil checks this set before it takes its safer path
        recorder.after_import("glob", _WHAT, lambda glob: self._wrap_listings(glob, "glob", "iglob"))
        recorder.after_import(
            "pathlib", _WHAT, lambda paths: self._wrap_listings(paths.Path, "iterdir", "glob", "rglob")
        )
        recorder.after_import("multiprocessing.pool", _WHAT, self._follow_pools)
        recorder.after_import(
            "concurrent.futures", _WHAT, lambda futures: wrap(futures, "as_completed", self._completed)
        )

    def _follows_caller(self) -> bool:
        """Whether to observe this listing: the user's always, and a library's under `run --pin`, which sorts it."""
        caller = sites.caller()
        return caller is sites.Owner.USER or (caller is sites.Owner.LIBRARY and self._recorder.settings.pin is Pin.RUN)

    def _record(self, site: Site, digests: list[int]) -> None:
        with self._recorder.guard(_WHAT):
            output = Value(combine(*digests), "list", (len(digests),))
            identity = self._recorder.identity(site)
            self._recorder.trace.op(site, identity, [], output, OpKind.ARRIVAL, elements=values.in_any_order(digests))

    def _wrap_listings(self, owner: object, *names: str) -> None:
        for name in names:
            wrap(owner, name, functools.partial(self._listing, name))

    def _listed(self, site: Site, entries: list[Any]) -> None:
        if self._recorder.settings.pin is Pin.RUN:
            entries.sort(key=os.fsdecode)
        if self._recorder.settings.reverse_listings:
            entries.reverse()
        if len(entries) > 1:
            # Only base names count, since the folder may be a temporary one with another name in each run.
            self._record(site, [digest_text(os.path.basename(os.fsdecode(entry))) for entry in entries])

    def _listing(self, name: str, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        listing = original(*args, **kwargs)
        if not self._follows_caller():
            return listing
        site = self._recorder.sites.here("listing by " + name).with_role(SiteRole.LISTING)
        if isinstance(listing, list):
            self._listed(site, listing)
            return listing
        return self._lazy_listing(site, listing)

    def _lazy_listing(self, site: Site, listing: Iterable[Any]) -> Iterator[Any]:
        entries = list(listing)
        self._listed(site, entries)
        yield from entries

    def _scan(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        scan = original(*args, **kwargs)
        if not self._follows_caller():
            return scan
        site = self._recorder.sites.here("listing by scandir").with_role(SiteRole.ENTRY_LISTING)
        return _Scan(scan, self._lazy_listing(site, scan))

    def _walk(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        def listed(site: Site) -> Iterator[Any]:
            for folder, folders, files in original(*args, **kwargs):
                self._listed(site, folders)
                self._listed(site, files)
                yield folder, folders, files

        if not self._follows_caller():
            return original(*args, **kwargs)
        return listed(self._recorder.sites.here("listing by walk").with_role(SiteRole.TREE_LISTING))

    def _completed(self, original: Function, fs: Iterable[Any], timeout: float | None = None) -> Iterator[Any]:
        futures = list(fs)
        positions = {future: position for position, future in enumerate(futures)}
        site = self._recorder.sites.here("as_completed").with_role(SiteRole.COMPLETION)
        order = []
        for future in original(futures, timeout):
            order.append(combine(positions[future]))
            yield future
        self._record(site, order)

    def _follow_pools(self, module: ModuleType) -> None:
        def take(original: Function, iterator: Any, /, *args: Any, **kwargs: Any) -> Any:
            site, order = iterator._samebits
            try:
                item = original(iterator, *args, **kwargs)
            except StopIteration:
                self._record(site, order)
                raise
            with self._recorder.guard(_WHAT):
                order.append(values.digest(item))
            return item

        def made(_: None, iterator: Any, /, *args: Any, **kwargs: Any) -> None:
            iterator._samebits = self._recorder.sites.here("imap_unordered"), []

        self._recorder.observe(module.IMapUnorderedIterator, "__init__", _WHAT, made)
        for name in ("next", "__next__"):
            wrap(module.IMapUnorderedIterator, name, take)


def install(recorder: Recorder) -> None:
    _Arrivals(recorder).install()
