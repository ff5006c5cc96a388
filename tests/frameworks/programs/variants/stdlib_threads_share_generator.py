"""Threads take turns at one seeded generator."""

import random
import threading


def walk(rng, ends, index):
    ends[index] = sum(rng.random() for _ in range(200_000))  # here


ends = [0.0] * 2
generators = [random.Random(1), random.Random(2)]
# fault unstable-input: generators = [random.Random(1)] * 2
threads = [threading.Thread(target=walk, args=(generators[index], ends, index)) for index in range(2)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
print(ends[0])
