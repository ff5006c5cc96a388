"""shared-state-race. The order of the workers is planted: they sleep for times that follow from their ids."""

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


@pytest.mark.slow
def test_processes_that_update_one_model(samebits, script):  # noqa: F811
    (finding,) = alarms(samebits.audit(*RERUN, script(WORKERS.replace("BEFORE", SLEEP).replace("AFTER", ""))))
    assert (finding["rule"], finding["evidence"]["memory"]) == ("shared-state-race", "0.weight")
    in_turns = WORKERS.replace("BEFORE", "turns[number].acquire()").replace("AFTER", "turns[1 - number].release()")
    assert_clean(samebits.audit(*RERUN, script(in_turns)))
