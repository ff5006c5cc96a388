import numpy as np
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset


def load(count):
    rng = np.random.default_rng(count)
    pixels = rng.integers(0, 256, size=(count, 1, 8, 8))
    images = (pixels / 255).astype(np.float32)
    labels = rng.integers(0, 4, size=count)
    return TensorDataset(torch.from_numpy(images), torch.from_numpy(labels))


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(1, 4, 3, padding=1)
        self.norm = nn.BatchNorm2d(4)
        self.hidden = nn.Linear(64, 16)
        self.mixer = nn.Linear(16, 16)
        self.head = nn.Linear(16, 4)

    def forward(self, x):
        x = self.norm(self.conv(x))
        x = F.max_pool2d(F.relu(x), 2)
        x = torch.tanh(self.hidden(x.flatten(1)))
        x = F.dropout(x, 0.1, self.training)
        x = x + self.mixer(x)
        return self.head(x)


torch.manual_seed(0)
loader = DataLoader(load(32), batch_size=8, shuffle=True)
model = Net()
optimizer = torch.optim.AdamW(model.parameters(), lr=0.003, betas=(0.9, 0.999))
schedule = torch.optim.lr_scheduler.StepLR(optimizer, step_size=6, gamma=0.5)
for epoch in range(2):
    for x, y in loader:
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        schedule.step()
    print(f"epoch {epoch} loss {loss.item():.4f}")
model.eval()
with torch.no_grad():
    x, y = load(16).tensors
    score = F.cross_entropy(model(x), y)
print(f"test {score.item():.4f}")
