"""Sets the recorder up, before the program's first line.

The runner puts python/boot on PYTHONPATH, and Python imports its sitecustomize.py, which calls `start`. What to record,
pin or perturb comes from environment variables (settings.py), so every Python that the program starts is recorded too.

`start` imports none of the program's libraries. It registers each adapter to be installed when its library is first
imported, so a process pays only for what it uses.

The program must behave as it would unrecorded. An adapter that fails to install becomes a gap that makes the audit
incomplete, and a hook that fails later is bypassed (shield.py).
"""

import functools
import importlib
from types import ModuleType

import samebits
from samebits.adapters import ADAPTERS, Adapter
from samebits.recorder import processes, relocation, shield
from samebits.recorder.core import Recorder
from samebits.recorder.native import GapKind
from samebits.recorder.settings import Settings


def _install(recorder: Recorder, adapter: Adapter, _library: ModuleType) -> None:
    try:
        importlib.import_module("samebits.adapters." + adapter.module).install(recorder)
    except Exception as error:
        why = f"the recorder failed to follow it: {type(error).__name__}: {error}"
        recorder.gap(adapter.what, why, GapKind.SERIOUS)


def start() -> None:
    recorder = samebits._recorder = Recorder(Settings(), *processes.place_in_run())
    if not recorder.settings.perturb:  # a replay that cannot perturb must fail, or the draw would seem not to matter
        shield.raise_shield(recorder)
    if recorder.trace.role != "helper":
        recorder.trace.reserve()
    if recorder.settings.moved_from:  # installed first, so that the import watcher ends up ahead of it on meta_path
        relocation.install(recorder.settings.moved_from, recorder.settings.moved_to)
    processes.follow(recorder)
    if recorder.settings.scratch:
        recorder.ancestry.install()
    for adapter in ADAPTERS:
        if recorder.settings.level >= adapter.level:
            if adapter.prepare:
                adapter.prepare(recorder.settings)
            recorder.after_import(adapter.library, adapter.what, functools.partial(_install, recorder, adapter))
    if recorder.settings.reproducible:
        samebits.reproducible()
    if recorder.settings.for_version1_lock:
        importlib.import_module("samebits.migration.version1_locks").install(recorder)
