import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Waves(Dataset):
    def __len__(self):
        return 20

    def __getitem__(self, index):
        wave = torch.sin(torch.arange(7.0) * 0.3 + index)
        return wave[:-1, None], wave[-1:]


torch.manual_seed(0)
model = nn.ModuleList([nn.LSTM(1, 8, batch_first=True), nn.Linear(8, 1)])
for x, y in DataLoader(Waves(), batch_size=4, num_workers=1):
    states, _ = model[0](x)
    loss = (model[1](states[:, -1]) - y).pow(2).mean()
    model.zero_grad()
    loss.backward()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter -= 0.1 * parameter.grad
    print(loss.item())
