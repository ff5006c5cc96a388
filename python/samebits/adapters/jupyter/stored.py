"""The cells of a notebook as its file has them."""

import json
from typing import NamedTuple


class StoredCell(NamedTuple):
    number: int  # among all cells, from 1
    id: str | None
    source: str


def code_cells(path: str) -> list[StoredCell]:
    with open(path, "rb") as file:
        cells = json.load(file)["cells"]
    return [
        StoredCell(number, cell.get("id"), "".join(cell["source"]))
        for number, cell in enumerate(cells, 1)
        if cell["cell_type"] == "code"
    ]
