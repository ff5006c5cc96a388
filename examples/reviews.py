"""Classifies short reviews. It sets a seed, but two planted faults make each run print another loss."""

import numpy as np
import torch

torch.manual_seed(0)
texts = ["good fun film", "great warm story", "fine strong cast", "bad dull film", "poor thin story", "weak flat cast"]
labels = torch.tensor([1, 1, 1, 0, 0, 0])

words = list(set(" ".join(texts).split()))
tokens = torch.tensor([[words.index(word) for word in text.split()] for text in texts])

model = torch.nn.Sequential(torch.nn.EmbeddingBag(len(words), 8), torch.nn.Linear(8, 2))
optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
rng = np.random.default_rng()
for _ in range(20):
    rows = rng.integers(0, len(texts), 4)
    loss = torch.nn.functional.cross_entropy(model(tokens[rows]), labels[rows])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(f"loss {loss.item():.6f}")
