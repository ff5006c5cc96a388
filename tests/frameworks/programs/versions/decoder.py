import math

import torch
from torch import nn
from torch.nn import functional as F

WIDTH, WORDS = 16, 24


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.q, self.k, self.v = (nn.Linear(WIDTH, WIDTH) for _ in range(3))
        self.up = nn.Linear(WIDTH, 2 * WIDTH)
        self.down = nn.Linear(2 * WIDTH, WIDTH)

    def forward(self, x):
        h = x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)
        q, k, v = self.q(h), self.k(h), self.v(h)
        scores = q @ k.transpose(1, 2) / math.sqrt(WIDTH - 1)
        future = torch.ones(scores.shape[1:], dtype=torch.bool).triu(1)
        x = x + scores.masked_fill(future, -math.inf).softmax(-1) @ v
        h = F.layer_norm(x, (WIDTH,), eps=1e-5)
        return x + self.down(F.gelu(self.up(h)))


def loss_of(batch, reduction="mean"):
    logits = model(batch[:, :-1]).flatten(0, 1)
    return F.cross_entropy(logits, batch[:, 1:].flatten(), ignore_index=0, reduction=reduction)


torch.manual_seed(0)
tokens = torch.randint(1, WORDS, (40, 9)) * (torch.arange(9) < torch.randint(3, 10, (40, 1)))
model = nn.Sequential(nn.Embedding(WORDS, WIDTH), Block(), Block(), nn.Linear(WIDTH, WORDS))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for step, batch in enumerate(tokens.split(8)):
    optimizer.zero_grad()
    loss_of(batch).backward()
    optimizer.step()
    print(step)
