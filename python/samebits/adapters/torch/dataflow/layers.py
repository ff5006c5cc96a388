"""Finds which torch.nn layer runs an op, since an edit to a layer's settings is made far from where it runs."""

from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from samebits.adapters.torch.dataflow.graph import WHAT
from samebits.adapters.torch.models import is_module
from samebits.recorder import sites
from samebits.recorder.core import Recorder
from samebits.recorder.hooks import Function, wrap

_SETTING_TYPES = (int, float, str, tuple, type(None))


class Layers:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._sites = WeakIdKeyDictionary()
        wrap(torch.nn.Module, "__init__", self._make)
        wrap(torch.nn.Module, "train", self._set_mode)

    def running(self) -> dict[str, Any]:
        """Describes the innermost torch.nn layer between the op and the user's line. Empty if there is none."""
        owners = [frame.f_locals.get("self") for frame in sites.library_frames() if frame.f_code.co_name == "forward"]
        modules: list[Any] = [owner for owner in owners if is_module(owner)]
        if not modules or modules[0] not in self._sites:
            return {}
        layer = modules[0]
        held = {
            name: value
            for name, value in vars(layer).items()
            if not name.startswith("_") and name != "training" and isinstance(value, _SETTING_TYPES)
        }
        settings = f"{type(layer).__name__}{held}"
        return {**self._sites[layer], "settings": settings, "nested": len(modules) > 1, "training": layer.training}

    def _make(self, original: Function, layer: Any, /, *args: Any, **kwargs: Any) -> None:
        original(layer, *args, **kwargs)
        if not torch.compiler.is_compiling() and type(layer).__module__.startswith("torch.nn."):
            with self._recorder.guard(WHAT):
                if (site := self._recorder.sites.here("layer")).in_program:
                    self._sites[layer] = {"made_at": site}

    def _set_mode(self, original: Function, layer: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not torch.compiler.is_compiling() and layer in self._sites:
            with self._recorder.guard(WHAT):
                self._sites[layer]["mode_set_at"] = self._recorder.sites.here("mode")
        return original(layer, *args, **kwargs)
