"""The names of a model's parts, and its buffers as results."""

import pytest
from tests.frameworks.test_recording import events, script  # noqa: F401
from tests.frameworks.verdicts import alarms


def test_parameters_and_buffers_have_the_programs_names(samebits, script):  # noqa: F811
    name = script("""
        import copy, gc, os, torch
        from torch import nn

        def train():
            net = nn.ModuleDict({"blocks": nn.Sequential(nn.Linear(2, 2, bias=False), nn.BatchNorm1d(2, affine=False))})
            net.cycle = [net]
            scale = torch.ones(1, requires_grad=True)
            optimizer = torch.optim.SGD([*net.parameters(), scale], lr=0.1)
            (scale * net.blocks(torch.eye(2))).square().sum().backward()
            optimizer.step()
            copied = copy.deepcopy(net)
            copied.blocks(torch.eye(2))
            copied.blocks[0].weight.data *= 2

        torch.manual_seed(0)
        gc.disable()
        train()
        if os.environ["SAMEBITS_PARAM_COLLECT"] == "yes":
            gc.collect()
    """)
    written = []
    for collect in ("yes", "no"):
        samebits.run("--trace", collect, "--param", f"collect={collect}", name)
        written.append([(w["kind"], w["label"], w["variable"], w["value"]) for w in events(samebits, collect, "write")])
    assert written[0] == written[1]
    assert [write[1:3] for write in written[0] if write[0] == "variable"] == [
        ("blocks.0.weight", "parameter 0 of optimizer 1 (SGD)"),
        ("scale", "parameter 1 of optimizer 1 (SGD)"),
    ]
    statistics = [f"blocks.1.{name}" for name in ("running_mean", "running_var", "num_batches_tracked")]
    assert [write[1] for write in written[0] if write[0] == "buffer"] == [*statistics, "blocks.0.weight", *statistics]


@pytest.mark.slow
def test_a_finding_names_the_module_of_its_draw(samebits, program, script):  # noqa: F811
    program("toy.py")
    name = script("""
        import torch, toy
        torch.manual_seed(0)
        network, optimizer = toy.model(dropout=0.5)
        for _ in range(6):
            torch.manual_seed(1)
            toy.step(network, optimizer, *toy.data())
    """)
    (finding,) = alarms(samebits.audit("--vary", "none", name))
    assert finding["evidence"]["modules"] == ["2"]
