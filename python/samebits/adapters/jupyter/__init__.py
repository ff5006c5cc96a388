"""Notebooks. A client tells the kernel which cell each request runs, and the kernel compiles the cell under that name.

Jupyter's own code is no part of the program: it gets the real clock, and what it prints or writes is no result.
"""

from samebits.recorder import sites

_PACKAGES = (
    *("IPython", "ipykernel", "comm", "traitlets", "tornado", "zmq", "pexpect", "ptyprocess"),
    *("jupyter_client", "jupyter_core", "nbclient", "nbconvert", "nbformat", "papermill"),
)


def set_machinery_apart() -> None:
    """Only in kernels and clients, since other programs use some of these packages as ordinary libraries."""
    sites.jupyter_markers[:] = [f"-packages/{name}/" for name in _PACKAGES]
    for file, owner in list(sites.owners.items()):
        if owner is sites.Owner.LIBRARY:
            del sites.owners[file]
