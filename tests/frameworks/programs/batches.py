"""Models in evaluation, each in a process of its own. With `--param faulty=yes` the planted faults are on.

`# warns OP: WORDS` marks the line of a fault, with the first op that changes and some words of the repair.
"""

import copy
import logging
import multiprocessing
import os
import random
import sys

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence
from torch.utils.data import DataLoader, TensorDataset

FAULTY = os.environ.get("SAMEBITS_PARAM_FAULTY") == "yes"
CASES = []
case = CASES.append


class Net(nn.Module):
    """Some layers, and a function for `forward`."""

    def __init__(self, function, **layers):
        super().__init__()
        self.function = function
        for name, layer in layers.items():
            setattr(self, name, layer)

    def forward(self, *args, **kwargs):
        return self.function(self, *args, **kwargs)


def tokens(rows=6, left=False):
    lengths = torch.tensor([9, 4, 7, 3, 5, 8, 6, 2][:rows])
    ids = pad_sequence([torch.randint(1, 30, (n,)) for n in lengths], True, padding_side="left" if left else "right")
    return ids, lengths


def show(output):
    print(float(output.detach().float().square().mean()))


def evaluate(model, *args, **kwargs):
    model.eval()
    with torch.no_grad():
        show(model(*args, **kwargs))


# Each of these has a fault.


@case
def batch_norm_and_dropout_left_on():
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Dropout(0.3), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(64, 2))
    model.train(FAULTY)
    with torch.inference_mode():
        show(model(torch.randn(5, 3, 6, 6)))  # warns native_batch_norm: model.eval()


@case
def batch_norm_without_statistics():
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4, track_running_stats=not FAULTY)).eval()
    show(model(torch.randn(4, 4)))  # warns native_batch_norm: track_running_stats=True


@case
def softmax_axis():
    def forward(self, batch):
        return {"p": self.out(batch["x"]).softmax(0 if FAULTY else 1)}  # warns _softmax: dim=-1

    with torch.no_grad():
        show(Net(forward, out=nn.Linear(5, 3))({"y": torch.arange(7), "x": torch.randn(7, 5)})["p"])


@case
def normalised_by_the_batch():
    def forward(self, *, features):
        centre = features.mean(0 if FAULTY else 1, keepdim=True)  # warns mean: Reduce within each sample
        return self.out(features - centre)

    evaluate(Net(forward, out=nn.Linear(5, 3)).double(), features=torch.randn(7, 5).double())


@case
def forward_called_directly():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.out = nn.Linear(5, 8), nn.Linear(8, 2)

        def forward(self, x):
            hidden = self.first(x)
            scale = hidden.amax() if FAULTY else hidden.amax(1, keepdim=True)  # warns amax: Reduce within
            return self.out(hidden / scale)

    with torch.no_grad():
        show(Model().eval().forward(torch.randn(6, 5)))


@case
def recurrence_along_the_batch():
    def forward(self, x):
        states, _ = self.rnn(x)  # warns *: batch_first=True
        return self.out(states[:, -1])

    evaluate(Net(forward, rnn=nn.GRU(4, 6, batch_first=not FAULTY), out=nn.Linear(6, 2)), torch.randn(5, 7, 4))


@case
def recurrence_with_lengths():
    def forward(self, ids, lengths):
        x = self.embed(ids)
        x = x if FAULTY else pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        return self.out(self.rnn(x)[1][0][-1])  # warns select: own last position

    model = Net(forward, embed=nn.Embedding(30, 4), rnn=nn.LSTM(4, 6, batch_first=True), out=nn.Linear(6, 2))
    ids, lengths = tokens()
    evaluate(model, ids, lengths.tolist())


@case
def maximum_over_padding():
    def forward(self, ids, mask):
        x = self.embed(ids)
        x = x if FAULTY else x.masked_fill(~mask[..., None], -torch.inf)
        return self.out(x.max(1).values)  # warns max: masked_fill

    ids, _ = tokens()
    evaluate(Net(forward, embed=nn.Embedding(30, 16), out=nn.Linear(16, 2)), ids, mask=ids != 0)


@case
def transformer_without_its_mask():
    def forward(self, source, target):
        pad = source == 0
        causal = nn.Transformer.generate_square_subsequent_mask(target.size(1))
        masks = {"tgt_mask": causal, "src_key_padding_mask": pad, "memory_key_padding_mask": None if FAULTY else pad}
        return self.core(self.embed(source), self.embed(target), **masks)  # warns *: Mask the padded keys

    core = nn.Transformer(8, 2, 1, 1, 16, batch_first=True)
    evaluate(Net(forward, embed=nn.Embedding(30, 8, padding_idx=0), core=core), tokens()[0], tokens()[0].flip(0))


@case
def positions_by_the_batch_axis():
    def forward(self, ids):
        table = self.table[: ids.size(0), None] if FAULTY else self.table[: ids.size(1)]
        return self.out((self.embed(ids) + table).mean(1))  # warns add: sequence axis

    model = Net(forward, embed=nn.Embedding(30, 4), table=torch.randn(80, 4), out=nn.Linear(4, 2))
    evaluate(model, torch.randint(30, (5, 7)))


@case
def tags_from_a_loader():
    def forward(self, x):
        return self.attend(x, x, x)[0]  # warns *: batch_first=True

    model = Net(forward, attend=nn.MultiheadAttention(4, 2, batch_first=not FAULTY))
    for (x,) in DataLoader(TensorDataset(torch.randn(12, 7, 4)), 5):
        evaluate(model, x)


@case
def model_that_returns_its_loss():
    def forward(self, x, y):
        return F.cross_entropy(self.out(self.norm(x)), y)  # warns native_batch_norm: model.eval()

    model = Net(forward, norm=nn.BatchNorm1d(5), out=nn.Linear(5, 3)).train(FAULTY)
    with torch.no_grad():
        print(model(torch.randn(6, 5), torch.randint(3, (6,))).item())


@case
def only_the_loss_is_read():
    def forward(self, x, y):
        scores = self.out(x).log_softmax(0 if FAULTY else 1)  # warns _log_softmax: dim=-1
        return F.nll_loss(scores, y), scores

    with torch.no_grad():
        print(Net(forward, out=nn.Linear(5, 3))(torch.randn(6, 5), torch.randint(3, (6,)))[0].item())


@case
def softmax_after_the_model():
    model = nn.Linear(5, 3)
    with torch.no_grad():
        show(F.softmax(model(torch.randn(7, 5)) / 2, dim=0 if FAULTY else 1))  # warns _softmax: dim=-1


@case
def pooling_after_the_model():
    encoder, (ids, lengths) = nn.Sequential(nn.Embedding(30, 4, padding_idx=0), nn.Linear(4, 4)), tokens()
    with torch.inference_mode():
        states = encoder(ids)
        masked = (states * (ids != 0)[..., None]).sum(1) / lengths[:, None]
        show(states.mean(1) if FAULTY else masked)  # warns mean: own length


@case
def normalised_before_the_model():
    model, train, x = nn.Linear(5, 3), torch.randn(7, 5), torch.randn(7, 5)
    with torch.no_grad():
        centre = (x if FAULTY else train).mean(0)  # warns mean: training data
        show(model(x - centre))


class Decoder(nn.Module):
    def __init__(self, fault):
        super().__init__()
        self.embed, self.position, self.fault = nn.Embedding(30, 8), nn.Embedding(20, 8), FAULTY and fault
        self.project, self.out = nn.Linear(8, 24), nn.Linear(8, 30)

    def forward(self, ids, cache=None):
        start = 0 if cache is None or self.fault == "position" else cache[0].size(1)
        x = self.embed(ids) + self.position(start + torch.arange(ids.size(1)))  # warns add: Offset the step's
        q, k, v = self.project(x).chunk(3, -1)
        if cache is not None:
            k, v = torch.cat([cache[0], k], 1), torch.cat([cache[1], v], 1)
        causal = cache is None or self.fault == "mask"
        x = x + F.scaled_dot_product_attention(q, k, v, is_causal=causal)  # warns *: is_causal=True
        return self.out(x), (k, v)


@torch.no_grad()
def decode(model, rows):
    logits, cache = model(torch.randint(30, (rows, 4)))
    for _ in range(3):
        logits, cache = model(logits[:, -1:].argmax(-1), cache)
    show(logits)


case(lambda: decode(Decoder("position").eval(), 1))
case(lambda: decode(Decoder("mask").eval(), 3))


# These are correct.


@case
def sequence_first():
    def forward(self, ids, hidden):
        states, hidden = self.rnn(self.embed(ids), hidden)
        return self.out(states).flatten(0, 1), hidden

    model, hidden = Net(forward, embed=nn.Embedding(30, 4), rnn=nn.GRU(4, 6, 2), out=nn.Linear(6, 30)), None
    with torch.no_grad():
        for _ in range(2):
            logits, hidden = model(torch.randint(30, (5, 5)), hidden)
            show(logits)
    evaluate(nn.TransformerEncoderLayer(4, 2, 8), torch.randn(7, 3, 4))
    evaluate(Net(lambda self, x: self.rnn(x, torch.zeros(1, 3, 6))[0], rnn=nn.RNN(4, 6)), torch.randn(7, 3, 4))


@case
def graphs():
    x, edges = torch.randn(6, 4), torch.randint(6, (2, 15))
    evaluate(Net(lambda self, x, links: links @ self.out(x), out=nn.Linear(4, 2)), x, torch.rand(6, 6))
    evaluate(Net(lambda self, x, e: self.out(x.index_add(0, e[0], x[e[1]])), out=nn.Linear(4, 2)), x, edges)


@case
def sets():
    def segment(self, points):
        features = self.first(points)
        return self.out(torch.cat([features, features.amax(0).expand_as(features)], 1))

    def attend(self, x):
        return (self.first(x) @ x.T).softmax(-1) @ x

    evaluate(Net(segment, first=nn.Linear(3, 4), out=nn.Linear(8, 2)), torch.randn(9, 3))
    evaluate(Net(attend, first=nn.Linear(3, 3)), torch.randn(9, 3))
    evaluate(Net(lambda self, x: self.first(x).sum(0), first=nn.Linear(3, 3)), torch.randn(9, 3))
    evaluate(Net(lambda self, x: self.first(x).softmax(0), first=nn.Linear(3, 1)), torch.randn(9, 3))


@case
def single_samples():
    def tag(self, ids):
        return self.rnn(self.embed(ids).view(len(ids), 1, -1))[0].view(len(ids), -1)

    evaluate(Net(tag, embed=nn.Embedding(30, 4), rnn=nn.LSTM(4, 3)), torch.randint(30, (6,)))
    evaluate(nn.Conv2d(3, 2, 3, padding=1), torch.randn(3, 6, 6))
    evaluate(nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), torch.randn(1, 7, 4))
    evaluate(nn.TransformerEncoderLayer(4, 2, 8), torch.randn(7, 1, 4))


@case
def pairs():
    def scores(self, left, right):
        return self.first(left) @ self.first(right).T

    def contrast(self, left, right):
        return F.cross_entropy(scores(self, left, right), torch.arange(len(left)), reduction="none")

    def nearest(self, support, queries):
        return scores(self, queries, support).softmax(1) @ support

    for left, right in DataLoader(TensorDataset(torch.randn(6, 4), torch.randn(6, 4)), 6):
        evaluate(Net(scores, first=nn.Linear(4, 4)), left, right)
        evaluate(Net(contrast, first=nn.Linear(4, 4)), left, right)
        evaluate(Net(nearest, first=nn.Linear(4, 4)), left, right)


@case
def targets_and_statistics():
    online = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))
    target, optimizer = copy.deepcopy(online), torch.optim.SGD(online.parameters(), 0.1)
    with torch.no_grad():
        print(online(torch.randn(2, 4)).shape)
    for _ in range(3):
        x = torch.randn(6, 4)
        with torch.no_grad():
            wanted = F.normalize(target(x + 1))
        F.mse_loss(online(x), wanted).backward()
        optimizer.step()
    torch.optim.swa_utils.update_bn([torch.randn(6, 4)], online)
    evaluate(online, x)


@case
def unused_final_state():
    def forward(self, ids):
        return self.rnn(self.embed(ids))

    model = Net(forward, embed=nn.Embedding(30, 4, padding_idx=0), rnn=nn.GRU(4, 3, batch_first=True))
    with torch.no_grad():
        states, _ = model(tokens()[0])
        show(states)


@case
def tokens_that_repeat_by_chance():
    def forward(self, ids):
        return self.rnn(self.embed(ids))[0]

    model = Net(forward, embed=nn.Embedding(30, 4, padding_idx=0), rnn=nn.GRU(4, 3, batch_first=True))
    evaluate(model, torch.tensor([[1, 2, 3, 4, 5], [6, 7, 8, 9, 9], [10, 11, 0, 12, 13]]))
    with torch.no_grad():
        show(model(torch.tensor([[0, 2, 3, 4, 5], [6, 7, 8, 9, 10], [11, 12, 8, 13, 14]])))
        show(torch.vmap(model.embed)(torch.ones(2, 3).long()))


@case
def sorted_and_packed():
    def forward(self, x, lengths):
        states, _ = pad_packed_sequence(self.rnn(pack_padded_sequence(x, lengths))[0])
        return states.sum(0) / lengths[:, None]

    evaluate(Net(forward, rnn=nn.GRU(4, 3, bidirectional=True)), torch.randn(8, 4, 4), torch.tensor([8, 5, 5, 2]))


@case
def state_in_the_model():
    def forward(self, x):
        if self.hidden is None or len(self.hidden) != len(x):
            self.hidden = torch.zeros(len(x), 3)
        self.hidden = self.cell(x, self.hidden)
        return self.hidden

    model = Net(forward, cell=nn.GRUCell(4, 3), hidden=None)
    with torch.no_grad():
        model(torch.randn(5, 4))
    evaluate(model, torch.randn(5, 4))


@case
def reordered_cache():
    model = Decoder(None).eval()
    with torch.no_grad():
        _, cache = model(torch.randint(30, (3, 4)))
        show(model(torch.randint(30, (3, 1)), tuple(part[[2, 0, 0]] for part in cache))[0])


@case
def half_precision():
    model = nn.Sequential(nn.Linear(300, 300), nn.GELU(), nn.Linear(300, 4))
    with torch.autocast("cpu"):
        evaluate(model, torch.randn(9, 300))
    evaluate(copy.deepcopy(model)[1:].bfloat16(), torch.randn(9, 300).bfloat16())


calls, seen, noise = 0, [], np.random.default_rng(0)


@case
def side_effects():
    """All that it prints must be the same with the probes."""

    def forward(self, x):
        global calls
        calls += 1
        self.count += 1
        self.total += x.sum()
        print("forward", calls)
        logging.warning("forward %d", self.count)
        return F.dropout(self.out(x.relu_()), 0.5) + torch.randn(len(x), 2, generator=self.generator)

    def drawing(self, x):
        return self.out(x) + random.random() + torch.from_numpy(noise.random((len(x), 2)) + np.random.randn())

    model = Net(forward, out=nn.Linear(4, 2), count=0, generator=torch.Generator())
    model.register_buffer("total", torch.zeros(()))
    model.out.register_forward_hook(lambda layer, inputs, output: seen.append(output))
    evaluate(model, torch.randn(5, 4))
    evaluate(Net(drawing, out=nn.Sequential(nn.Linear(4, 2))), torch.randn(5, 4))
    print(calls, len(seen), model.count, model.total, torch.rand(1), torch.rand(1, generator=model.generator))
    print(random.random(), noise.random(), np.random.randn())


def run(number):
    for seed in (torch.manual_seed, random.seed, np.random.seed):
        seed(number)
    CASES[number]()


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.optim.SGD([torch.zeros(1)])  # imports much, once for all
    for number in map(int, sys.argv[1:] or range(len(CASES))):
        process = multiprocessing.get_context("fork").Process(target=run, args=(number,))
        process.start()
        process.join()
