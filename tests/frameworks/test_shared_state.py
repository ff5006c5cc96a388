"""shared-state-race. The order of the workers is planted: it follows from their ids, or from the run's number."""

import pytest
from tests.frameworks.test_recording import script  # noqa: F401
from tests.frameworks.verdicts import alarms, assert_clean

RERUN = ["--vary", "rerun"]
SLEEP = "time.sleep(hash((threading.get_native_id(), _)) % 256 / 2e4)"
WORKERS = """
import multiprocessing, threading, time, torch
from torch import nn

def train(number, model, turns):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(12):
        BEFORE
        loss = (model(torch.ones(4)) - number).square().sum()
        torch.autograd.backward(loss)
        optimizer.step()
        optimizer.zero_grad()
        AFTER

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 1)).share_memory()
fork = multiprocessing.get_context("fork")
turns = [fork.Semaphore(1), fork.Semaphore(0)]
workers = [fork.Process(target=train, args=(number, model, turns)) for number in range(2)]
for worker in workers:
    worker.start()
for worker in workers:
    worker.join()
print(model[0].bias.item())
"""


def test_the_manuals_examples(samebits, script):  # noqa: F811
    (manual,) = (rule for rule in samebits.json("explain")["rules"] if rule["rule"] == "shared-state-race")
    (finding,) = alarms(samebits.audit(*RERUN, script(manual["faulty_example"].replace("time.sleep(0.001)", SLEEP))))
    assert (finding["rule"], finding["evidence"]["memory"]) == ("shared-state-race", "weights")
    assert_clean(samebits.audit(*RERUN, script(manual["repaired_example"])))


def test_a_race_that_the_first_rerun_misses_is_not_blamed_on_the_thread_count(samebits, script):  # noqa: F811
    source = """
import os, threading
import numpy as np

runs_before = os.path.isdir("run") + os.path.isdir("run/run")
os.makedirs("run/" * (runs_before + 1), exist_ok=True)
total, started, first_done = np.ones(1), threading.Barrier(2), threading.Event()

def work(number):
    started.wait()
    if number != (runs_before == 2):
        first_done.wait()
    total[:] = total / 3 + number
    first_done.set()

workers = [threading.Thread(target=work, args=(number,)) for number in range(2)]
for worker in workers:
    worker.start()
for worker in workers:
    worker.join()
print(total)
"""
    report = samebits.audit("--in-place", "--vary", "rerun,threads", script(source))
    assert [finding["rule"] for finding in alarms(report)] == ["shared-state-race"]
    assert [run["factor"] for run in report["runs"]] == ["baseline", "rerun", "threads", "rerun"]


@pytest.mark.slow
def test_processes_that_update_one_model(samebits, script):  # noqa: F811
    (finding,) = alarms(samebits.audit(*RERUN, script(WORKERS.replace("BEFORE", SLEEP).replace("AFTER", ""))))
    assert (finding["rule"], finding["evidence"]["memory"]) == ("shared-state-race", "0.weight")
    in_turns = WORKERS.replace("BEFORE", "turns[number].acquire()").replace("AFTER", "turns[1 - number].release()")
    assert_clean(samebits.audit(*RERUN, script(in_turns)))
