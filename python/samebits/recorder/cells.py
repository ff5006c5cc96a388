"""The file names under which a notebook's cells are compiled.

A name holds the notebook and the cell, so a function keeps its place in whichever process it is sent to.
"""

# Numba caches a function that has no file only if its folder's name begins with "ipykernel_".
_FOLDER = "/ipykernel_cell/"


def file_of(notebook: str, cell: int) -> str:
    return f"{notebook}{_FOLDER}{cell}.py"


def place_of(file: str) -> tuple[str, int]:
    """The notebook and the cell. Any other file is given back, with cell 0."""
    notebook, found, name = file.rpartition(_FOLDER)
    number = name.removesuffix(".py")
    return (notebook, int(number)) if found and number.isdecimal() else (file, 0)


def is_cell(file: str) -> bool:
    return place_of(file)[1] > 0
