"""What a long audit shows while it runs."""

import contextlib
import os
import pty
import re
import subprocess
import sys

SLOW = """
    import time
    import samebits

    print("begun", end="", flush=True)
    time.sleep(0.6)
    print(", and ended")
    for step in range({steps}):
        time.sleep(0.1)
        samebits.metric("loss", step)
        samebits.step()
"""
ARGUMENTS = ("audit", "--python", sys.executable, "train.py")


def test_a_terminal_gets_one_line_that_spares_the_output_of_the_program(samebits, scenario):
    scenario(SLOW.format(steps=10), "train.py")
    controller, terminal = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "1"}
    shown = b""
    with subprocess.Popen(
        [samebits.binary, *ARGUMENTS, "--vary=threads"],
        cwd=samebits.folder,
        stdout=terminal,
        stderr=terminal,
        env=environment,
    ):
        os.close(terminal)
        with contextlib.suppress(OSError):  # how a terminal reports its end
            while chunk := os.read(controller, 4096):
                shown += chunk
    os.close(controller)
    text = shown.decode()
    assert re.search(r"run 1 of 2\+ \(baseline\), step \d+, time left unknown", text)
    assert re.search(r"run 2 of 2 \(threads\), step \d+ of 10, about \d+ s left", text)
    remaining = [line.split("\r\x1b[K")[-1] for line in text.split("\r\n")]
    assert remaining[1] == "begun, and ended"
    assert remaining[2].startswith("train.py: clean (2 runs; covered: 1 process, 10 steps, ")


def test_a_log_gets_a_plain_line_now_and_then(samebits, scenario):
    scenario(SLOW.format(steps=100), "train.py")
    stderr = samebits(*ARGUMENTS, "--vary=none", "--max-steps=50", status=0).stderr
    assert re.search(r"^samebits: train.py: run 1 .*, step \d+ of at most 50, about \d+ s left$", stderr, re.M)
    assert stderr.count("\n") <= 5
    assert "\x1b" not in stderr
