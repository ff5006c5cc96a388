"""The adapter for TensorFlow.

Each part is installed under a guard of its own, so a private hook that a release has removed disables only that part.
graphs.py explains how ops are seen in eager code and in graphs.
"""

import tensorflow as tf

from samebits.adapters import keras
from samebits.adapters.tensorflow import autograph, devices, releases, tensors
from samebits.adapters.tensorflow.baked import Baked
from samebits.adapters.tensorflow.broadcasts import Broadcasts
from samebits.adapters.tensorflow.datasets import Datasets
from samebits.adapters.tensorflow.draws import Draws
from samebits.adapters.tensorflow.functions import Functions
from samebits.adapters.tensorflow.graphs import Graphs
from samebits.adapters.tensorflow.initializers import Initializers
from samebits.adapters.tensorflow.ops import Ops
from samebits.adapters.tensorflow.pinning import Pinning
from samebits.adapters.tensorflow.placement import Placement
from samebits.adapters.tensorflow.training import Training
from samebits.adapters.tensorflow.variables import Variables
from samebits.adapters.tensorflow.weighting import Weighting
from samebits.recorder import sites, values
from samebits.recorder.core import Recorder
from samebits.recorder.settings import Level
from samebits.recorder.staging import Staging


def install(recorder: Recorder) -> None:
    sites.library_markers.append(releases.FOLDER)
    sites.owners.clear()
    values.register_array((tf.Tensor, tf.Variable), tensors.Tensors())
    recorder.details["tensorflow"] = tf.__version__
    level = recorder.settings.level
    staging = Staging(recorder, lambda: not tf.executing_eagerly() and not keras.is_picking_seed())
    graphs = Graphs(recorder, staging)
    datasets = Datasets(recorder, staging, graphs)
    broadcasts = Broadcasts(recorder, staging, graphs)
    known = Variables(recorder)
    training = Training(recorder, staging, graphs, broadcasts, known)

    with recorder.guard("lines inside tf.function"):
        autograph.install(recorder)
    with recorder.guard("TensorFlow's devices"):
        devices.install(recorder)
    with recorder.guard("TensorFlow's training steps"):
        training.install()
    with recorder.guard("tf.function"):
        Functions(recorder, staging, graphs, training, datasets, broadcasts).install()
    if level >= Level.DRAWS or recorder.entropy.pins:
        with recorder.guard("TensorFlow's exports"):
            graphs.follow_sealing()
    pinning = None
    if recorder.entropy.pins:
        with recorder.guard("the pinning of TensorFlow's seeds"):
            pinning = Pinning(recorder, graphs)
            pinning.install()
    if level >= Level.DRAWS:
        with recorder.guard("TensorFlow's ops and draws"):
            graphs.install()
        with recorder.guard("tf.data"):
            datasets.install()
        with recorder.guard("draws of TensorFlow"):
            draws = Draws(recorder, staging, graphs, datasets, pinning)
            draws.install()
            Baked(recorder, staging, graphs).install()
            training.checkpoints.stateful_draws = lambda: draws.stateful_draws
        with recorder.guard("TensorFlow's variables and checkpoints"):
            known.install()
            training.checkpoints.install()
            Initializers(recorder, graphs).install()
            Placement(recorder, graphs, known).install()
    if level >= Level.OPS:
        with recorder.guard("TensorFlow's ops"):
            Ops(recorder, staging, graphs, training).install()
            broadcasts.install()
            Weighting(recorder).install()
    elif level is Level.DRAWS:
        recorder.gap("TensorFlow's ops", "--record draws leaves them out: a difference is found, but not its op")
