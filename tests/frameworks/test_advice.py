"""Each kind of advice repairs a program: the test takes the code from the finding, and the next audit is clean.

In a program, <<FAULT>> is the code that the advice replaces, and <<>> a place where it adds some. With both, the code
moves. `words` are what the advice must say of the place; {line} stands for the line of the fault, and {here} for the
line that ends in "# here". In the advice's code, ... stands for the code that it wraps.
"""

import re

import pytest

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


def case(name, rule, words, source, vary="none", slow=False):
    return pytest.param(rule, words, source.lstrip("\n"), vary, id=name, marks=[pytest.mark.slow] * slow)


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
]
# fmt: on


@pytest.mark.parametrize(("rule", "words", "source", "vary"), CASES)
def test_advice_repairs_the_program(samebits, scenario, rule, words, source, vary):
    def findings(program):
        report = samebits.audit("--vary", vary, "--python", "python", scenario(program, "train.py").name)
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
