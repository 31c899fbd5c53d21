"""A summary as one HTML file that runs no script and loads nothing."""

import base64
import io
import os
import re
from xml.etree import ElementTree

import jinja2
import matplotlib
from markupsafe import Markup
from matplotlib.figure import Figure

from nidt.evaluation.metrics import figure
from nidt.files import atomic_path
from nidt.report.summary import Summary
from nidt.wording import printable, rough

LEAF_PART = re.compile(r"leaf-(\d+)(-text)?")


def write_page(summary: Summary, path: str | os.PathLike[str]) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("nidt.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "figure": figure,
        "rough": rough,
        "printable": printable,
        "count": "{:,}".format,
        "percent": lambda share: "under 1%" if 0 < share < 0.01 else f"{share:.0%}",
        "linked_tree": _linked_tree,
        "data_url": _data_url,
    }
    page = environment.get_template("report.html").render(vars(summary))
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


def _linked_tree(drawing: Figure) -> Markup:
    """Inline SVG in which each leaf links to its card. The XML writer escapes all text."""
    root = ElementTree.fromstring(_svg(drawing))
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]  # HTML takes no namespaces
        element.attrib = {name.rpartition("}")[2]: value for name, value in element.items()}
        if part := LEAF_PART.fullmatch(element.get("id", "")):
            element.tag = "a"
            element.set("href", f"#card-{part[1]}")
            element.set(*(("tabindex", "-1") if part[2] else ("aria-label", f"Leaf {part[1]}")))
    return Markup(ElementTree.tostring(root, encoding="unicode"))
