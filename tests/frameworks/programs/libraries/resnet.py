"""A torchvision ResNet, with augmentation in two workers."""

import random

import numpy as np
import torch
from torch.utils.data import DataLoader
from torchvision import datasets, models
from torchvision.transforms import v2


def seed_worker(worker):
    seed = torch.initial_seed() % 2**32
    # fault repeated-sample: torch.manual_seed(7)
    np.random.seed(seed)
    random.seed(seed)


def main():
    torch.set_num_threads(1)
    torch.manual_seed(0)
    to_tensor = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])
    augment = v2.Compose([v2.RandomResizedCrop(32), v2.RandomHorizontalFlip(), v2.ColorJitter(0.3, 0.3), to_tensor])
    train = datasets.FakeData(24, (3, 40, 40), 4, transform=augment)
    valid = datasets.FakeData(8, (3, 32, 32), 4, transform=to_tensor, random_offset=100)
    generator = torch.Generator().manual_seed(0)
    loader = DataLoader(train, 8, shuffle=True, num_workers=2, worker_init_fn=seed_worker, generator=generator)
    model = models.resnet18(num_classes=4)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 1)
    for epoch in range(2):
        model.train()
        for images, labels in loader:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
        schedule.step()
        model.eval()
        with torch.no_grad():
            right = sum((model(images).argmax(1) == labels).sum() for images, labels in DataLoader(valid, 4))
        print(f"epoch {epoch}: {right} right")


if __name__ == "__main__":
    main()
