import time

import torch
from torch import nn

torch.manual_seed(0)
started = time.perf_counter()
model = nn.Sequential(
    nn.Linear(6, 12),
    nn.LayerNorm(12),
    nn.ReLU(),
    nn.Linear(12, 3),
)
criterion = nn.CrossEntropyLoss()
group = {"params": list(model.parameters())}
optimizer = torch.optim.SGD([group], lr=0.1)
inputs, labels = torch.randn(32, 6), torch.randint(3, (32,))
scores = []
for step in range(8):
    if step == 5:
        group["lr"] = 0.05
    loss = criterion(model(inputs / 3 * 2), labels)
    optimizer.zero_grad()
    torch.autograd.backward(tensors=loss)
    optimizer.step()
    scores.append(loss.item())
print(f"score {max(scores):.4f} after {time.perf_counter() - started:.3f} s")
