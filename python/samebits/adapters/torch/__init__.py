"""The adapter for PyTorch.

Most parts are installed under a guard of their own, so a private hook that a release has removed disables only that
part. The hooks on optimizers and draws are essential: if they fail, the whole adapter is reported as failed.
"""

import importlib
import os

import torch

from samebits.adapters.torch import capture, compiled, draws, loaders, tensors
from samebits.adapters.torch.cuda_graphs import CudaGraphs
from samebits.adapters.torch.lineage import Lineage
from samebits.adapters.torch.ops import OpRecorder
from samebits.adapters.torch.optimizer_settings import OptimizerSettings
from samebits.adapters.torch.training import Training
from samebits.recorder import sites, values
from samebits.recorder.core import Recorder
from samebits.recorder.settings import Level


def install(recorder: Recorder) -> None:
    sites.library_markers.extend(["/torchinductor_", torch.__path__[0] + "/"])
    sites.hidden_markers.append(torch.__path__[0] + "/_ops.py")
    sites.owners.clear()
    tensors.choose_place(recorder.settings.digests)
    values.register_array(torch.Tensor, tensors.Tensors())
    recorder.details["torch"] = str(torch.__version__)
    recorder.details["threads"] = str(torch.get_num_threads())
    level = recorder.settings.level
    lineage = Lineage(recorder)
    optimizer_settings = OptimizerSettings(recorder)
    if recorder.settings.flow_steps:
        from samebits.adapters.torch.dataflow import FlowingOps  # only `diff` pays for its import

        ops: OpRecorder = FlowingOps(recorder, lineage, optimizer_settings)
    else:
        ops = (capture.OpCapturer if capture.REQUEST in os.environ else OpRecorder)(recorder, lineage)
    generators = draws.Draws(recorder, lineage, ops.digest_elsewhere)

    with recorder.guard("pinning PyTorch's seeds"):
        generators.pin()
    training = Training(recorder, lineage, ops)
    training.install()
    with recorder.guard("CUDA graphs"):
        CudaGraphs(recorder, generators, training).install()
    enter_compiled = None
    if recorder.settings.probe_batches:
        with recorder.guard("batch dependence"):
            enter_compiled = importlib.import_module(__name__ + ".batches.calls").install(recorder).compiled
    with recorder.guard("compiled PyTorch code"):
        compiled.install(recorder, ops, generators, lineage, enter_compiled)
    if level >= Level.DRAWS:
        generators.install()
        with recorder.guard("PyTorch's data loaders"):
            loaders.install(recorder)
    if level >= Level.OPS:
        with recorder.guard("PyTorch's ops"):
            ops.install()
        with recorder.guard("the settings of optimizers"):
            optimizer_settings.install()
    elif level is Level.DRAWS:
        recorder.gap("PyTorch's ops", "--record draws leaves them out: a difference is found, but not its op")
