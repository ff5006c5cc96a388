"""A stand-in for a CUDA graph on the CPU: the ops of a capture really run, and a replay does nothing."""

import torch

import toy

for name in ("capture_begin", "capture_end", "replay"):
    setattr(torch._C._CUDAGraph, name, lambda *args, **kwargs: None)
graph = torch._C._CUDAGraph.__new__(torch.cuda.CUDAGraph)

torch.manual_seed(0)
network, optimizer = toy.model(dropout=0.5)
graph.capture_begin()
toy.step(network, optimizer, *toy.data())
graph.capture_end()
for _ in range(3):
    graph.replay()
