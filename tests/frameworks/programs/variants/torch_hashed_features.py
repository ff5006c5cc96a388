"""Words go to buckets by hash()."""

import torch
import toy

import zlib


def bucket(word):
    code = zlib.crc32(word.encode())
    # fault unstable-input: code = hash(word)
    return code % 50


torch.manual_seed(0)
texts = ["warm funny clever", "dull slow long", "great fun cast", "weak flat plot"]
tokens = torch.tensor([[bucket(word) for word in text.split()] for text in texts])
network = torch.nn.EmbeddingBag(50, 2)
optimizer = torch.optim.SGD(network.parameters(), lr=0.1)
toy.step(network, optimizer, tokens, torch.tensor([1, 0, 1, 0]))
