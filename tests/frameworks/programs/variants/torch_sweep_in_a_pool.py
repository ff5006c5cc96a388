"""A pool trains one model for each rate, all from one seed."""

import multiprocessing

import torch
import toy


def train(rate):
    torch.manual_seed(0)
    network, optimizer = toy.model(dropout=rate)
    for _ in range(3):
        toy.step(network, optimizer, *toy.data())
    return network[0].weight.sum().item()


if __name__ == "__main__":
    torch.set_num_threads(1)
    with multiprocessing.Pool(2) as pool:
        print(pool.map(train, [0.1, 0.2, 0.3, 0.4], chunksize=1))
