"""Trains a small model. A batch size and a width may follow the name mlp."""

import sys

import torch
from torch import nn
from turns import serve


def build(name: str, batch: int = 64, width: int = 128) -> tuple[nn.Module, tuple[int, ...], int]:
    """The model, the shape of a batch, and the steps per turn."""
    if name == "mlp":
        layers = nn.Linear(16, width, bias=False), nn.Tanh(), nn.Dropout(0.1), nn.Linear(width, 1, bias=False)
        return nn.Sequential(*layers), (batch, 16), 40
    encoders = [nn.TransformerEncoderLayer(128, 4, 512, batch_first=True) for _ in range(2)]
    return nn.Sequential(*encoders, nn.Linear(128, 1)), (8, 64, 128), 3


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    model, shape, steps = build(sys.argv[1], *map(int, sys.argv[2:]))
    teacher = torch.randn(shape[-1], 1)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

    def step() -> None:
        x = torch.randn(shape)
        loss = nn.functional.mse_loss(model(x), x @ teacher)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    serve(step, steps)


if __name__ == "__main__":
    main()
