"""Each kind of advice repairs a program: the test takes the code from the finding, and the next audit is clean.

In a program, <<FAULT>> is the code that the advice replaces, and <<>> a place where it adds some. With both, the code
moves. `words` are what the advice must say of the place; {line} stands for the line of the fault, and {here} for the
line that ends in "# here". In the advice's code, ... stands for the code that it wraps.
"""

import re

import pytest
from tests.frameworks.conftest import TORCHRUN

HOLE = re.compile(r"<<(.*?)>>")
TORCH_LOOP = """
torch.manual_seed(0)
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for epoch in range(3):
    {before_epoch}
    for x in loader:
        optimizer.zero_grad()
        model(x).square().mean().backward()
        optimizer.step()
"""
RANKS = """
import os, torch
os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
torch.distributed.init_process_group("gloo")
rank = torch.distributed.get_rank()
torch.manual_seed(0)
dataset = torch.randn(64, 4)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
{before}
for x in {batches}:
    optimizer.zero_grad()
    model({inputs}).square().mean().backward()
    optimizer.step()
torch.distributed.destroy_process_group()
"""
# Plants an order of its own in each run, since threads get new ids.
DAWDLE = """
import threading, time
def dawdle(task):
    time.sleep(hash((threading.get_native_id(), task)) % 256 / 2e4)
    return task
"""


def case(name, rule, words, source, vary="none", slow=False, launcher=("python",)):
    return pytest.param(rule, words, source.lstrip("\n"), vary, launcher, id=name, marks=[pytest.mark.slow] * slow)


# fmt: off
CASES = [
    case("never-seeded", "unseeded-rng", "at the start of the program", """
import random
<<>>
print(random.random())
""", "rerun"),
    case("seeded-too-late", "unseeded-rng", "from line {line} to the start of the program", """
import random
<<>>
weight = random.random()
<<random.seed(3)>>
print(weight)
""", "rerun"),
    case("unseeded-object", "unseeded-rng", "Replace the seeding at line {line}", """
import numpy as np
np.random.seed(0)
rng = <<np.random.RandomState()>>
print(rng.rand(4).sum())
""", "rerun"),
    case("unseeded-in-a-loop", "unseeded-rng", "where i counts how often that line has run", """
import random
print(sum(sum(rng.random() for _ in range(8)) * (i + 1) for i in range(4) for rng in [<<random.Random()>>]))
""", "rerun"),
    case("unseeded-in-workers", "unseeded-rng", "before line {here}", """
import multiprocessing, random
random.seed(0)
def work(task):
    <<>>
    return random.random()  # here
with multiprocessing.Pool(2) as pool:
    print(sum(pool.map(work, range(4))))
""", "rerun"),
    case("seeded-in-the-loop", "repeated-sample", "from line {line} to before the loop", """
import random
total = 0.0
<<>>
for i in range(4):
    <<random.seed(7)>>
    total += sum(random.random() for _ in range(8)) * (i + 1)
print(total)
"""),
    case("seeded-alike-in-each-task", "repeated-sample", "Replace the seeding at line {line}", """
import multiprocessing, random
def work(task):
    rng = <<random.Random(7)>>
    return sum(rng.random() for _ in range(8)) * (task + 1)
with multiprocessing.Pool(2) as pool:
    print(sum(pool.map(work, range(6), chunksize=1)))
"""),
    case("two-objects-with-one-seed", "repeated-sample", "Replace the seeding at line {line}", """
import numpy as np
def make(i):
    return <<np.random.default_rng(7)>>
first = make(0)
second = make(1)
print(sum(rng.normal(size=8).sum() * (n + 1) for n, rng in enumerate([first, second] * 8)))
"""),
    case("copied-to-tasks", "repeated-sample", "Draw at line {line} from a new generator", """
import multiprocessing
import numpy as np
rng = np.random.default_rng(7)
def work(task, rng):
    return <<rng>>.normal(size=8).sum() * (task + 1)
with multiprocessing.Pool(2) as pool:
    print(sum(pool.starmap(work, [(task, rng) for task in range(4)], chunksize=1)))
"""),
    case("random-state-in-a-loop", "repeated-sample", "to sklearn, which makes this generator at line {line}", """
import numpy as np
from sklearn.utils import shuffle
total = 0.0
for i in range(4):
    total += shuffle(np.arange(100.0) ** 2, n_samples=20, <<random_state=7>>).sum() * (i + 1)
print(total)
""", slow=True),
    case("one-seed-twice", "seed-reuse", "Replace the seeding at line {line}", """
import numpy as np
x = np.random.default_rng(7).uniform(size=32)
noise = <<np.random.default_rng(7)>>.normal(size=32)
print((x + noise).mean())
"""),
    case("deep-copy", "seed-reuse", "Draw at line {line} from a new generator", """
import copy
import numpy as np
rng = np.random.default_rng(7)
twin = copy.deepcopy(rng)
x = rng.uniform(size=32)
noise = <<twin>>.normal(size=32)
print((x + noise).mean())
"""),
    case("set-order", "unstable-input", "Put the set in order", """
words = <<list({"warm", "funny", "clever", "dull", "slow", "long"})>>
print(sum(len(word) * 0.5**i for i, word in enumerate(words)))
""", "hash-seed"),
    case("hash", "unstable-input", "In place of hash(text)", """
import zlib
text = "warm"
print(<<hash(text)>> % 1000 / 7)
""", "hash-seed"),
    case("listing", "unstable-input", "Sort the listing", """
import os
names = <<os.listdir(os.path.dirname(os.__file__) + "/json")>>
print(sum(len(name) * 0.5**i for i, name in enumerate(names)))
""", "listing-order"),
    case("date", "unstable-input", "in place of the reading", """
import datetime, samebits
samebits.metric("age", <<datetime.datetime.now()>>.year - 1990.0)
""", "rerun"),
    case("empty", "uninitialized-read", "in place of empty", """
import numpy as np
print(<<np.empty>>(64).sum())
""", "memory-fill"),
    case("persistent-workers", "repeated-sample", "to the loader at line {line}", """
import numpy as np, torch
class Stream(torch.utils.data.IterableDataset):
    epoch = 0
    def __iter__(self):
        yield from torch.tensor(np.random.default_rng([9, self.epoch]).normal(size=(16, 4))).float()
loader = torch.utils.data.DataLoader(Stream(), 8, num_workers=1, <<persistent_workers=True>>)
""" + TORCH_LOOP.format(before_epoch="loader.dataset.epoch = epoch")),
    case("sampler-not-told", "repeated-sample", "on the sampler of the loader at line {here}", """
import torch
data = torch.arange(128.0).reshape(32, 4) / 128
sampler = torch.utils.data.DistributedSampler(data, num_replicas=1, rank=0, seed=5)
loader = torch.utils.data.DataLoader(data, 8, sampler=sampler)  # here
""" + TORCH_LOOP.format(before_epoch="<<>>"), slow=True),
    case("copied-to-loader-workers", "repeated-sample", "Draw at line {line} from a new generator", """
import numpy as np, torch
class Noisy(torch.utils.data.Dataset):
    def __init__(self):
        self.rows, self.rng = np.arange(64.0).reshape(16, 4) / 64, np.random.default_rng(1)
    def __len__(self):
        return 16
    def __getitem__(self, index):
        return torch.tensor(self.rows[index] + <<self.rng>>.normal(size=4)).float()
loader = torch.utils.data.DataLoader(Noisy(), 4, num_workers=2)
""" + TORCH_LOOP.format(before_epoch=""), slow=True),
    case("crossed-batch", "implicit-broadcast", "Index the [8] operand", """
import torch
torch.manual_seed(0)
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for _ in range(3):
    x, y = torch.randn(8, 4), torch.randn(8)
    optimizer.zero_grad()
    (model(x) - y<<>>).square().mean().backward()
    optimizer.step()
""", slow=True),
    case("scanned-listing", "unstable-input", "Sort the listing", """
import os
entries = list(<<os.scandir(os.path.dirname(os.__file__) + "/json")>>)
print(sum(len(entry.name) * 0.5**i for i, entry in enumerate(entries)))
""", "listing-order"),
    case("walked-listing", "unstable-input", "Begin the loop over os.walk", """
import os
names = []
for _, folders, files in os.walk(os.path.dirname(os.__file__) + "/json"):
    <<>>
    names += files
print(sum(len(name) * 0.5**i for i, name in enumerate(names)))
""", "listing-order"),
    case("as-completed", "unstable-input", "in place of as_completed", DAWDLE + """
from concurrent.futures import ThreadPoolExecutor, as_completed
with ThreadPoolExecutor(8) as pool:
    futures = [pool.submit(dawdle, task) for task in range(24)]
    print(sum(future.result() * 0.9**i for i, future in enumerate(<<as_completed(futures)>>)))
""", "rerun"),
    case("imap-unordered", "unstable-input", "in place of imap_unordered", DAWDLE + """
import multiprocessing
with multiprocessing.Pool(4) as pool:
    print(sum(value * 0.9**i for i, value in enumerate(pool.<<imap_unordered>>(dawdle, range(24)))))
""", "rerun"),
    case("shared-by-threads", "unstable-input", "that each task makes for itself", DAWDLE + """
from concurrent.futures import ThreadPoolExecutor
import numpy as np
np.random.seed(0)
def work(task):
    dawdle(task)
    return <<np.random>>.randn(8).sum() * (task + 1)
with ThreadPoolExecutor(4) as pool:
    print(sum(pool.map(work, range(24))))
""", "rerun"),
    case("threads-of-blas", "nondeterministic-reduction", "at the start of the program, after its imports", """
import numpy as np, threadpoolctl
<<>>
x = np.random.default_rng(0).normal(size=(16, 200_003))
print([float(row @ row) for row in x])
""", "threads", slow=True),
    case("threads-of-torch", "nondeterministic-reduction", "at the start of the program", """
import torch
<<>>
torch.manual_seed(0)
print([torch.randn(200_003).sum().item() for _ in range(16)])
""", "threads", slow=True),
    case("racing-kernel", "nondeterministic-reduction", "Turn on deterministic kernels", """
import torch
<<>>
torch.manual_seed(0)
edges, messages = torch.randint(64, (400_000,)), torch.randn(400_000, 8)
for _ in range(20):
    print(torch.zeros(64, 8).index_put_((edges,), messages, accumulate=True)[0].tolist())
""", "rerun", slow=True),
    case("racing-estimator", "nondeterministic-reduction", "Run this call with", """
import numpy as np
from sklearn.ensemble import RandomForestRegressor
x = np.random.default_rng(0).normal(size=(6000, 8))
forest = RandomForestRegressor(80, max_depth=8, random_state=1, <<n_jobs=2>>).fit(x[:500], x[:500].sum(1))
print(forest.predict(x).tolist()[:8])
""", "rerun", slow=True),
    case("compiled-noise", "mode-divergence", "Give torch.compile", """
import torch
augment = torch.compile(lambda x: x + torch.randn_like(x), <<>>)
loader = [torch.ones(8, 4)] * 2
""" + TORCH_LOOP.format(before_epoch="").replace("model(x)", "model(augment(x))"), "mode", slow=True),
    case("noise-shared-by-ranks", "repeated-sample", "between building the model and training it", RANKS.format(
        before="<<>>", batches="dataset[rank::2].split(8)", inputs="x + torch.randn_like(x)"
    ), slow=True, launcher=TORCHRUN),
    case("data-shared-by-ranks", "repeated-sample", "Give each rank its own part", RANKS.format(
        before="", batches="torch.utils.data.DataLoader(dataset, 8, <<>>)", inputs="x"
    ), slow=True, launcher=TORCHRUN),
    case("data-shared-by-workers", "repeated-sample", "In __iter__, yield only", """
import itertools, torch
class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        rows, info = torch.arange(128.0).reshape(32, 4) / 128, torch.utils.data.get_worker_info()
        yield from <<rows>>
loader = torch.utils.data.DataLoader(Stream(), 8, num_workers=2)
""" + TORCH_LOOP.format(before_epoch=""), slow=True),
    case("cycle", "repeated-sample", "Start the loader anew for each epoch", """
import itertools, torch
loader = torch.utils.data.DataLoader(torch.arange(128.0).reshape(32, 4) / 128, 8, shuffle=True)
batches = <<itertools.cycle(loader)>>
""" + TORCH_LOOP.format(before_epoch="").replace("in loader", "in itertools.islice(batches, 4)"), slow=True),
]
# fmt: on


@pytest.mark.parametrize(("rule", "words", "source", "vary", "launcher"), CASES)
def test_advice_repairs_the_program(samebits, scenario, rule, words, source, vary, launcher):
    def findings(program):
        report = samebits.audit("--vary", vary, "--", *launcher, scenario(program, "train.py").name)
        assert report["verdict"] != "incomplete", report["not_checked"]
        return [finding for finding in report["findings"] if finding["severity"] != "note"]

    def line_with(pattern):
        return next((number for number, line in enumerate(source.splitlines(), 1) if re.search(pattern, line)), 0)

    (finding,) = findings(HOLE.sub(r"\1", source))
    assert finding["rule"] == rule
    assert words.format(line=line_with("<<[^>]"), here=line_with("# here$")) in finding["fix"]

    code = re.findall("`(.*?)`", finding["fix"])[0]
    moves = len(HOLE.findall(source)) == 2
    repaired = HOLE.sub(lambda hole: "" if moves and hole[1] else code.replace("(...", "(" + hole[1]), source)
    assert findings(repaired) == []
