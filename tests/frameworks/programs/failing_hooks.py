"""Makes each function of the recorder fail in turn, while a small training runs. The faults are planted."""

import json
import os
import random
import sys
import tempfile
import time

import numpy as np
import torch

import samebits

RECORDER = os.path.dirname(samebits.__file__)
# What catches the failures, and what a failure is reported through.
SHIELD = ("hooks.py", "shield.py", "journal.py")
# One is the program's own op, and the other only puts PyTorch's switches back.
NO_HOOKS = ("_redispatch", "__exit__")


def train(folder):
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)
    started = time.time()
    order = random.sample(range(8), 8)
    data = torch.utils.data.TensorDataset(torch.tensor(np.random.default_rng(0).normal(size=(8, 4)))[order].float())
    model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4), torch.nn.Dropout(0.2))
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 1)
    for (x,) in torch.utils.data.DataLoader(data, 4, shuffle=True):
        buffer = torch.empty(4, 4)
        buffer[:2], buffer[2:] = x[:2], x[2:] + np.random.rand()
        loss = (model(buffer).sum(1, keepdim=True) - x[:, 0]).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        torch.save({"model": model.state_dict(), "rng": torch.get_rng_state(), "step": 1}, f"{folder}/last.pt")
    saved = torch.load(f"{folder}/last.pt")
    model.load_state_dict(saved["model"])
    torch.set_rng_state(saved["rng"])
    with open(f"{folder}/loss.json", "w") as file:
        json.dump(loss.item(), file)
    print("loss", loss.item(), os.listdir(folder) != [], time.time() >= started)
    return loss.item(), model.eval()(x).tolist(), torch.rand(1).item(), random.random()


def fail_once(frame, event, _):
    code = frame.f_code
    ours = (
        code.co_filename.startswith(RECORDER) and not code.co_filename.endswith(SHIELD) and code.co_name not in NO_HOOKS
    )
    # Python removes a profiler that raises. A generator is also called when it is dropped, where nothing can catch.
    if event == "call" and ours and code not in failed and not code.co_flags & 0x20 and not is_reporting(frame):
        failed.append(code)
        raise OSError("planted")


def is_reporting(frame):
    return frame is not None and (frame.f_code.co_name in ("failed", "gap", "raised_at") or is_reporting(frame.f_back))


# The recorder lets an error through if the program's own code raised it.
fail_once.__code__ = fail_once.__code__.replace(co_filename="<planted>")
failed, broken = [], []
with tempfile.TemporaryDirectory() as folder:
    expected = train(folder)
    while True:
        count = len(failed)
        sys.setprofile(fail_once)
        try:
            outcome = train(folder)
        except Exception as error:
            outcome = repr(error)
        sys.setprofile(None)
        if len(failed) == count:
            break
        if outcome != expected:
            broken.append(f"{failed[-1].co_filename}:{failed[-1].co_firstlineno} {failed[-1].co_name}: {outcome}"[:300])
            torch.set_grad_enabled(True)
with open("outcome.json", "w") as file:
    json.dump({"failed": len(failed), "broken": broken}, file, indent=1)
