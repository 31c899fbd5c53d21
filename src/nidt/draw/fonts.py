"""Finding installed fonts for Chinese, Japanese and Korean, which matplotlib's own font lacks."""

from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from matplotlib.font_manager import findSystemFonts, fontManager
from matplotlib.ft2font import FT2Font

SAMPLES = "龄齡あ한"  # simplified and traditional Chinese, Japanese and Korean
SMALLEST_FILE = 1_000_000  # bytes; a smaller font cannot hold these scripts, so it is not opened
REGULAR, BOLD = 400, 700
PREFERRED = ("Sans", "Hei", "PingFang", "Gothic")  # names of styles that match matplotlib's font


@cache
def font_families() -> tuple[str, ...]:
    """The font that ships with matplotlib, then one for each script, chosen by the characters it has."""
    known = {font.fname for font in fontManager.ttflist}
    fonts = {}
    for path in sorted(known | set(findSystemFonts())):
        with suppress(OSError, RuntimeError):  # a font that was removed, or that matplotlib cannot read
            if Path(path).stat().st_size >= SMALLEST_FILE and _has_samples(font := FT2Font(path)):
                if path not in known:  # matplotlib's list omits fonts that were installed after its first run
                    fontManager.addfont(path)
                fonts[font.family_name] = font
    names = sorted(fonts, key=lambda name: (not any(word in name for word in PREFERRED), name))
    chosen = (next((name for name in names if fonts[name].get_char_index(ord(c))), None) for c in SAMPLES)
    families = list(dict.fromkeys(filter(None, chosen)))
    for family in families:
        _list_both_weights(family)
    return ("DejaVu Sans", *families)


def _list_both_weights(family: str) -> None:
    """Many of these fonts have one weight, and matplotlib would log each use of it in place of another."""
    faces = [font for font in fontManager.ttflist if font.name == family]
    for weight in (REGULAR, BOLD):
        if faces and all(face.weight != weight for face in faces):
            fontManager.ttflist.append(replace(faces[0], weight=weight))


def _has_samples(font: FT2Font) -> bool:
    draws_placeholders = font.family_name.replace(" ", "").lstrip(".").startswith("LastResort")
    return not draws_placeholders and any(font.get_char_index(ord(c)) for c in SAMPLES)
