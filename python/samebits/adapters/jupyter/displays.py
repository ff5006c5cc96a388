"""What cells display. It counts as printed text, so that a displayed timing is told from a result in the same way."""

import json
import re
from collections.abc import Callable
from types import FrameType
from typing import Any

from samebits.adapters.host.output import output_of
from samebits.recorder import sites, values
from samebits.recorder.core import Recorder
from samebits.recorder.native import digest_text
from samebits.recorder.sites import Owner, Site

_WIDGET = "application/vnd.jupyter.widget-view+json"  # such as a progress bar
_PICTURES = ("image/png", "image/jpeg")  # an SVG has a date and random ids
_RICH_TEXTS = ("text/markdown", "text/latex", "text/html")
_PLACEHOLDER = re.compile(r"<[^\n]*>")  # the plain text of an object that has only a rich form
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
_MARKUP = re.compile(r"<(style|script)\b.*?</\1>|<[^>]*>", re.DOTALL)  # which holds random ids


def _text_of(bundle: dict[str, Any]) -> str:
    plain = _ADDRESS.sub("", str(bundle.get("text/plain", "")))
    rich = next((kind for kind in _RICH_TEXTS if kind in bundle), None)
    if rich is None or (plain and not _PLACEHOLDER.fullmatch(plain)):
        return plain
    return _MARKUP.sub(" ", bundle[rich]) if rich == "text/html" else str(bundle[rich])


def _numbers_in(shown: object) -> list[object]:
    """The arrays and tables, whose text is rounded and cut short."""
    return [shown] if values.is_container(shown) else list(values.arrays_in(shown))


def _displayer() -> FrameType | None:
    passing_on = (Owner.JUPYTER, Owner.STANDARD_LIBRARY)
    return next((frame for frame in sites.stack() if sites.owners[frame.f_code.co_filename] not in passing_on), None)


class Displays:
    def __init__(self, recorder: Recorder, end_of_cell: Callable[[str], Site | None]) -> None:
        self._recorder, self._end_of_cell = recorder, end_of_cell
        self._formatted: object = None

    def formatted(self, result: tuple[dict[str, Any], object], _: object, obj: object, *args: Any, **kw: Any) -> None:
        self._formatted = result[0]
        self._record(result[0], obj)

    def published(self, _: None, publisher: object, data: dict[str, Any], *args: Any, **kwargs: Any) -> None:
        if data is not self._formatted:
            self._record(data, None)

    def _record(self, bundle: dict[str, Any], shown: object) -> None:
        if not bundle or _WIDGET in bundle:
            return
        here, frame = self._recorder.sites.here("display"), _displayer()
        site = here if here.in_program else self._end_of_cell("display")  # Matplotlib shows its figures after the cell
        if site is None or frame is None:
            return
        output, own = output_of(self._recorder), sites.owners[frame.f_code.co_filename] is Owner.USER
        for line in _text_of(bundle).splitlines():
            output.add_line(site, line, frame, own)
        if numbers := _numbers_in(shown):
            output.add_line(site, f"<displayed {type(shown).__name__}, digest {values.digest(numbers)}>", frame, own)
        # A picture also changes with fonts and releases, so it counts as a library's text, which no lock holds.
        for kind, data in bundle.items():
            if kind in _PICTURES or kind.endswith("json"):
                digest = values.digest(data) if kind in _PICTURES else digest_text(json.dumps(data, default=str))
                output.add_line(site, f"<displayed {kind}, digest {digest}>", frame, own=False)
