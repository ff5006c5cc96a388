"""Reports any device other than the first CPU to the runner, and keeps the program on that CPU when asked to."""

from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context

from samebits.recorder.core import Recorder
from samebits.recorder.hooks import Function, wrap

_FIRST_CPU = "/device:CPU:0"


def _on_cpu(original: Function, runtime: Any, name: str | None) -> Any:
    return original(runtime, _FIRST_CPU if name else name)


def _on_cpu_in_graph(original: Function, graph: Any, name: object) -> Any:
    return original(graph, _FIRST_CPU if name and isinstance(name, str) else name)


def install(recorder: Recorder) -> None:
    def started(_: None, runtime: Any) -> None:
        if others := [device.name for device in runtime._logical_devices if device.name != _FIRST_CPU]:
            recorder.details["device"] = others[-1]

    if not recorder.settings.only_cpu:
        recorder.observe(context.Context, "_initialize_logical_devices", "TensorFlow's devices", started)
        return
    tf.config.set_visible_devices(tf.config.list_physical_devices("CPU"))
    wrap(context.Context, "device", _on_cpu)
    wrap(tf.Graph, "device", _on_cpu_in_graph)
