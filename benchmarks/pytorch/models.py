"""One side of price.py: `models.py MODEL NUMERICS THREADS` runs steps of the model whenever it is asked."""

import importlib
import sys
from collections.abc import Callable

import torch
from torch import nn
from torch.nn import functional as F
from turns import serve

Step = Callable[[], object]


def training(loss: Callable[[], torch.Tensor], optimizer: torch.optim.Optimizer) -> Step:
    def step() -> None:
        value = loss()
        optimizer.zero_grad()
        value.backward()
        optimizer.step()

    return step


def transformer() -> tuple[Step, int]:
    encoders = [nn.TransformerEncoderLayer(128, 4, 512, batch_first=True) for _ in range(2)]
    model = nn.Sequential(*encoders, nn.Linear(128, 1))
    teacher = torch.randn(128, 1)

    def loss() -> torch.Tensor:
        x = torch.randn(8, 64, 128)
        return F.mse_loss(model(x), x @ teacher)

    return training(loss, torch.optim.Adam(model.parameters(), lr=0.01)), 3


def classifying(model: nn.Module, side: int, rate: float) -> Step:
    patterns = torch.randn(5, 3, side, side)

    def loss() -> torch.Tensor:
        labels = torch.randint(5, (32,))
        return F.cross_entropy(model(patterns[labels] + 0.3 * torch.randn(32, 3, side, side)), labels)

    return training(loss, torch.optim.SGD(model.parameters(), lr=rate, momentum=0.9, weight_decay=1e-4))


def convolutional() -> tuple[Step, int]:
    model = nn.Sequential(
        *(nn.Conv2d(3, 16, 3, padding=1, bias=False), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 3, stride=2, groups=2), nn.SiLU(), nn.AdaptiveAvgPool2d(2)),
        *(nn.Flatten(), nn.Dropout(0.1), nn.Linear(128, 5)),
    )
    return classifying(model, 20, 0.1), 15


def vision(name: str) -> tuple[Step, int]:
    return classifying(importlib.import_module("torchvision.models").get_model(name, num_classes=5), 64, 0.001), 1


def language(decodes: bool) -> tuple[Step, int]:
    """A forward pass over 128 tokens, or one more token after those."""
    models = importlib.import_module("transformers").AutoModelForCausalLM
    model = models.from_pretrained("distilbert/distilgpt2").eval()
    tokens = torch.randint(model.config.vocab_size, (1, 128))
    torch.set_grad_enabled(False)
    if not decodes:
        return lambda: model(tokens, use_cache=False), 1
    cache = model(tokens, use_cache=True).past_key_values

    def step() -> None:
        model(tokens[:, :1], past_key_values=cache, use_cache=True)
        cache.crop(-1)

    return step, 3


MODELS: dict[str, Callable[[], tuple[Step, int]]] = {
    "transformer": transformer,
    "convolutional": convolutional,
    "resnet18": lambda: vision("resnet18"),
    "mobilenet_v2": lambda: vision("mobilenet_v2"),
    "distilgpt2_forward": lambda: language(False),
    "distilgpt2_decoding": lambda: language(True),
}


def main() -> None:
    name, numerics, threads = sys.argv[1:]
    if numerics == "reproducible":
        importlib.import_module("samebits.numerics").enable()
    torch.set_num_threads(int(threads))
    torch.manual_seed(0)
    serve(*MODELS[name]())


if __name__ == "__main__":
    main()
