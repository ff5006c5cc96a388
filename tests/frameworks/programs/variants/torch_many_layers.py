"""Layers whose kernels use scratch memory, with dropout inside them, and a reentrant checkpoint."""

import torch
import toy
import torch.utils.checkpoint

torch.set_num_threads(1)
torch.manual_seed(0)
nn = torch.nn
embedding, lstm = nn.Embedding(20, 8, sparse=True), nn.LSTM(8, 8, 2, dropout=0.1, batch_first=True)
encoder = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
head = nn.Sequential(nn.Conv1d(6, 4, 3), nn.BatchNorm1d(4), nn.MaxPool1d(2), nn.Flatten(), nn.Linear(12, 2))
optimizer = torch.optim.SGD(nn.ModuleList([embedding, lstm, encoder, head]).parameters(), lr=0.1)
for _ in range(3):
    tokens = torch.randint(20, (4, 6))
    with torch.autocast("cpu", enabled=False):
        hidden = torch.utils.checkpoint.checkpoint(encoder, lstm(embedding(tokens))[0], use_reentrant=True)
    toy.step(head, optimizer, hidden, tokens[:, 0] % 2)
