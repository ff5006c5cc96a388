"""Maps the lines of AutoGraph's rewritten copy of a function back to the user's source."""

from typing import Any

from tensorflow.python.autograph.core import config
from tensorflow.python.autograph.impl import api

from samebits.recorder import sites
from samebits.recorder.core import Recorder


def _converted(function: Any, *args: Any) -> None:
    generated = function.__code__.co_filename
    if generated not in sites.source_maps and function.ag_source_map:
        lines = sites.source_maps[generated] = {
            line.lineno: (origin.loc.filename, origin.loc.lineno, origin.function_name or "<lambda>")
            for line, origin in function.ag_source_map.items()
        }
        sites.owners[generated] = sites.owners[next(iter(lines.values()))[0]]


def install(recorder: Recorder) -> None:
    config.CONVERSION_RULES = (config.DoNotConvert("samebits"), *config.CONVERSION_RULES)
    recorder.observe(api, "_convert_actual", "lines inside tf.function", _converted)
