"""A summary as one HTML file that runs no script and loads nothing."""

import base64
import io
import os

import jinja2
import matplotlib
from matplotlib.figure import Figure

from nidt.explain.typeset import percentage
from nidt.files import atomic_path
from nidt.report.accuracy import LINEAR, MODEL, NETWORK, score_text
from nidt.report.summary import Summary
from nidt.wording import printable


def write_page(summary: Summary, path: str | os.PathLike[str]) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("nidt.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "score": score_text,
        "printable": printable,
        "count": "{:,}".format,
        "percent": percentage,
        "data_url": _data_url,
    }
    page = environment.get_template("report.html").render(
        vars(summary), MODEL=MODEL, LINEAR=LINEAR, NETWORK=NETWORK
    )
    with atomic_path(path) as temporary:
        temporary.write_text(page, encoding="utf-8")


def _svg(drawing: Figure) -> bytes:
    buffer = io.BytesIO()
    # Text stays text, and a fixed salt and no date make equal reports equal files.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "nidt"}):
        drawing.savefig(buffer, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return buffer.getvalue()


def _data_url(drawing: Figure) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(_svg(drawing)).decode()
