"""Text that is shown as typed, measured and wrapped in points."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from nidt.draw.fonts import font_families

MEASURING_DPI = 720  # so fine that fitting glyphs to pixels changes nothing
SLACK = 1.03  # at a screen's resolution, that fitting enlarges a line


@dataclass(frozen=True)
class Block:
    """Lines of text, and the room that they take."""

    text: str
    style: "Style"
    width: float
    height: float


@dataclass(frozen=True)
class Style:
    size: float
    bold: bool = False

    @property
    def font(self) -> FontProperties:
        weight = "bold" if self.bold else "normal"
        return FontProperties(family=list(font_families()), style="normal", weight=weight, size=self.size)

    @property
    def options(self) -> dict[str, Any]:
        """Keywords for matplotlib's text, under which `$` and `\\` mean nothing."""
        return {"fontproperties": self.font, "parse_math": False, "usetex": False, "linespacing": 1.3}

    def block(self, paragraphs: Sequence[str | Sequence[str]], width: float, indent: str = "") -> Block:
        """Wrap to `width`. A paragraph given as phrases breaks between them where it can."""
        lines = [line for paragraph in paragraphs for line in self._wrap(paragraph, width, indent)]
        if not lines:
            return Block("", self, 0.0, 0.0)
        text = "\n".join(lines)
        width, height = self._size(text, MEASURING_DPI)
        # Older matplotlib rounds each line up to whole pixels, which shows most at the lowest resolution.
        return Block(text, self, width * SLACK, max(height * SLACK, self._size(text, 72)[1]))

    def _size(self, text: str, dpi: int) -> tuple[float, float]:
        """Width and height in points, when drawn at this resolution."""
        artist = Text(text=text, **self.options)
        artist.set_figure(Figure(dpi=dpi))
        extent = artist.get_window_extent(RendererAgg(1, 1, dpi))
        return extent.width * 72 / dpi, extent.height * 72 / dpi

    def _wrap(self, paragraph: str | Sequence[str], width: float, indent: str) -> Iterator[str]:
        font = self.font

        def fits(text: str) -> bool:
            return text_to_path.get_text_width_height_descent(text, font, ismath=False)[0] <= width

        def units(text: str) -> Iterator[tuple[str, str]]:
            """The largest parts that fit on a line, each with what joins it to the one before."""
            if fits(indent + text):
                yield " ", text
            elif " " in text:
                for word in text.split(" "):
                    yield from units(word)
            else:
                yield from ((" " if index == 0 else "", letter) for index, letter in enumerate(text))

        line = ""
        for phrase in [paragraph] if isinstance(paragraph, str) else paragraph:
            for joint, unit in units(phrase):
                if not line:
                    line = unit
                elif fits(line + joint + unit):
                    line += joint + unit
                else:
                    yield line
                    line = indent + unit
        if line:
            yield line
