"""Starts the command in the background, and finds what it leaves behind."""

import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path


def wait_until(holds, seconds=60):
    deadline = time.monotonic() + seconds
    while not holds() and time.monotonic() < deadline:
        time.sleep(0.02)
    return holds()


def _heed_signals():
    """A background job inherits SIGINT ignored, and one under nohup SIGHUP."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


class Jobs:
    """Its commands share a temporary folder. Their descendants are known by having that in their environment."""

    def __init__(self, samebits, temporary):
        self.samebits, self.temporary = samebits, temporary
        self.env = {"TMPDIR": str(temporary)}

    def start(self, *arguments):
        return subprocess.Popen(
            [self.samebits.binary, *map(str, arguments)],
            cwd=self.samebits.folder,
            env={**os.environ, **self.env},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            preexec_fn=_heed_signals,
        )

    def processes(self):
        """The command lines of the live ones, by id."""
        mark, found = b"\0TMPDIR=%s\0" % bytes(self.temporary), {}
        for folder in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if mark in b"\0" + (folder / "environ").read_bytes():
                    found[int(folder.name)] = (folder / "cmdline").read_bytes()
        return found

    def signal(self, ids, number):
        for pid in ids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    def check_nothing_is_left(self):
        wait_until(lambda: not self.processes())
        left = self.processes()
        self.signal(left, signal.SIGKILL)
        assert left == {}
        assert list(self.temporary.iterdir()) == []
