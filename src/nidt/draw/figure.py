"""Figures that need no pyplot, and writing them to files."""

import io
import os
from pathlib import Path

from matplotlib.figure import Figure

from nidt.files import atomic_path

FORMATS = ("png", "svg", "pdf")


class Picture(Figure):
    """A figure that a notebook displays even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def save(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Write the figure atomically, in the format that the file's name gives."""
    kind = Path(path).suffix[1:].lower()
    if kind not in FORMATS:
        raise ValueError(f"Cannot draw to {path}: the name must end in .png, .svg or .pdf.")
    with atomic_path(path) as temporary:
        figure.savefig(temporary, format=kind, dpi=200)
