"""Processes put their results on a queue as they finish."""

import multiprocessing

import numpy as np


def work(seed, queue):
    for part in range(40):
        queue.put((seed, part, np.sort(np.random.default_rng([seed, part]).normal(size=30_000))[:4]))


if __name__ == "__main__":
    queue = multiprocessing.Queue()
    workers = [multiprocessing.Process(target=work, args=(seed, queue)) for seed in range(3)]
    for worker in workers:
        worker.start()
    arrived = [queue.get() for _ in range(120)]  # here
    ordered = sorted(arrived, key=lambda item: item[:2])
    # fault unstable-input: ordered = arrived
    weights = np.zeros(4)
    for _, _, row in ordered:
        weights -= 0.01 * row * (row @ weights - 1)
    print(f"norm {float(np.linalg.norm(weights)):.9f}")
