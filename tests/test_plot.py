import io
import itertools
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import same_color
from matplotlib.font_manager import FontProperties, fontManager, get_font
from matplotlib.patches import FancyBboxPatch
from pages import PageMaker
from typer.testing import CliRunner

import nidt
from nidt.cli.app import app
from nidt.draw import Card, Node, draw_tree, save
from nidt.draw.fonts import font_families
from nidt.draw.tree import ACCENT
from nidt.explain.formulas import flattened
from nidt.explain.plot import MISSING_MARK, MOST_LEAVES


def fit(X, y, **settings):
    return nidt.TreeRegressor(validation_fraction=0, random_state=0, **settings).fit(X, y)


def table(names, rows=3000):
    values = np.random.default_rng(0).normal(size=(rows, len(names)))
    return pd.DataFrame(values, columns=names), np.abs(values).sum(axis=1) + values.sum(axis=1)


def texts(figure):
    return [" ".join(text.get_text().split()) for text in figure.axes[0].texts]


def by_gid(figure, gid):
    (artist,) = figure.findobj(lambda artist: artist.get_gid() == gid)
    return artist


def assert_nothing_overlaps(figure):
    """From the rendered extents: all is on the page, and a text lies wholly in a box or clear of it."""
    renderer, axes = FigureCanvasAgg(figure).get_renderer(), figure.axes[0]
    words = [text.get_window_extent(renderer) for text in axes.texts]
    boxes = [box.get_window_extent(renderer) for box in axes.patches if isinstance(box, FancyBboxPatch)]

    def inside(inner, outer):
        return outer.contains(*inner.min) and outer.contains(*inner.max)

    for extents in (words, boxes):
        assert all(inside(extent, figure.bbox) for extent in extents)
        assert not any(a.overlaps(b) for a, b in itertools.combinations(extents, 2))
    assert all(inside(word, box) for word in words for box in boxes if word.overlaps(box))


@pytest.fixture(scope="module")
def eight():
    X, y = table([f"measurement {letter}" for letter in "abcdef"])
    return fit(X, y + 3 * X.sum(axis=1), max_leaves=8, max_terms=6), X


def test_eight_leaves_of_six_terms_fit_on_a_page(eight):
    model, _ = eight
    assert [len(rule.terms) for rule in model.rules()] == [6] * 8
    assert (model.plot().get_size_inches() <= (8.27, 11)).all()


def test_each_leaf_shows_its_own_formula(eight):
    figure, rules = eight[0].plot(), eight[0].rules()
    for rule in rules:
        shown = " ".join(by_gid(figure, f"leaf-{rule.leaf}-text").get_text().split())
        plain = shown.replace("\N{MINUS SIGN}", "-").replace("\N{MULTIPLICATION SIGN}", "*")
        assert plain.partition(" = ")[2] == " ".join(flattened(rule.formulas[0].written()))


def test_the_highlighted_leaf_is_the_rows(eight):
    model, X = eight
    for row in (X[:1], X[1:2]):
        figure = model.plot(row)
        lit = [i for i in range(8) if same_color(by_gid(figure, f"leaf-{i}").get_edgecolor(), ACCENT)]
        assert lit == model.apply(row).tolist()
    with pytest.raises(ValueError, match="one row, not 2"):
        model.plot(X[:2])


def test_sixteen_leaves_with_long_names_do_not_overlap():
    names = [f"systolic blood pressure at visit {i}, seated, after five minutes of rest" for i in range(3)]
    model = fit(*table([*names, "W" * 70]), max_leaves=16)
    assert model.get_n_leaves() == 16
    figure = model.plot()
    for dpi in (72, 100, 120, 200):
        figure.set_dpi(dpi)
        assert_nothing_overlaps(figure)


def test_any_number_of_children_with_or_without_cards():
    rng = np.random.default_rng(0)

    def grow(depth):
        label = "word " * rng.integers(1, 9)
        if depth == 0:
            return Node(
                label, card=Card("Class", body=["a b"] * rng.integers(4)) if rng.integers(2) else None
            )
        return Node(label, [grow(rng.integers(depth)) for _ in range(rng.integers(1, 6))])

    assert_nothing_overlaps(draw_tree(Node("root", [grow(3) for _ in range(3)]), title="T", notes=["n"]))


@pytest.mark.filterwarnings("error:Glyph" if len(font_families()) > 1 else "ignore:Glyph")
@pytest.mark.parametrize("name", [r"$\bad{ & $x", '<b>"it\'s"', "年龄"])
def test_names_stay_text(name):
    figure, svg = fit(*table([name], 300), max_leaves=2).plot(), io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg, format="svg")
    groups = {group.get("id"): group for group in ElementTree.fromstring(svg.getvalue()).iter()}
    assert "leaf-1" in groups
    assert name in "".join(groups["leaf-1-text"].itertext())


@pytest.mark.parametrize("gaps", [False, True])
def test_the_branch_marked_for_missing_values_is_the_one_they_take(gaps):
    X, y = table(["x"], 300)
    if gaps:
        X.loc[X.x > 1, "x"] = np.nan
    model = fit(X, y, max_leaves=2)
    labels = [text for text in texts(model.plot()) if text.startswith("x ")]
    marked = [
        leaf for leaf, label in enumerate(labels) if label.endswith("missing" if gaps else MISSING_MARK)
    ]
    assert marked == model.apply(pd.DataFrame({"x": [np.nan]})).tolist()


@pytest.mark.parametrize(("n_classes", "start"), [(2, "log-odds(1) ="), (3, "score(0) ="), (6, "Commonest")])
def test_a_classifiers_leaves_show_formulas_or_a_summary(n_classes, start):
    X, y = table(["a", "b"], 600)
    figure = nidt.TreeClassifier(max_leaves=2).fit(X, pd.qcut(y + X["a"], n_classes, labels=False)).plot()
    assert by_gid(figure, "leaf-0-text").get_text().startswith(start)
    assert_nothing_overlaps(figure)


def test_a_font_that_matplotlib_has_not_listed_is_found_by_its_characters(monkeypatch, caplog):
    command = [shutil.which("fc-list"), ":lang=zh-cn:scalable=true"]
    if not (command[0] and subprocess.run(command, capture_output=True).stdout):
        pytest.skip("No font for Chinese is installed.")
    own = [font for font in fontManager.ttflist if font.fname.startswith(matplotlib.get_data_path())]
    monkeypatch.setattr(fontManager, "ttflist", own)
    _, family, *_ = font_families.__wrapped__()
    path = fontManager.findfont(FontProperties(family=[family], weight="bold"))
    assert get_font(path).get_char_index(ord("龄")) and not caplog.records


def test_the_picture_states_each_bound():
    bounds = [nidt.Bounds(upper=9), nidt.Bounds(lower=2.5, when="a > 1 and b <= -1")]
    tree = fit(*table(["a", "b"], 300), max_leaves=2, constraints=bounds)
    make = PageMaker(tree)
    for figure in (tree.plot(), make.estimator_with([make.line("a", 3)]).plot()):
        assert " ".join(by_gid(figure, "limits-text").get_text().split()) == (
            "The predicted y must be at most 9. "
            "Where a is above 1 and b is at most \N{MINUS SIGN}1, the predicted y must be at least 2.5."
        )
        assert_nothing_overlaps(figure)


def test_one_constant_leaf():
    figure = fit(pd.DataFrame({"x": range(20)}), pd.Series([3.0] * 20, name="dose")).plot()
    assert texts(figure) == ["Decision tree for dose", "All rows", "Leaf 0", "100% of rows", "dose = 3"]
    assert_nothing_overlaps(figure)


def test_too_many_leaves_are_refused():
    model = fit(*table(["a", "b"]), max_leaves=MOST_LEAVES + 1, leaf_model="constant", min_samples_leaf=1)
    with pytest.raises(ValueError, match=f"at most {MOST_LEAVES} leaves"):
        model.plot()


def test_a_notebook_can_display_it_without_pyplot():
    code = (
        "import sys; from nidt.draw import Node, draw_tree;"
        "assert draw_tree(Node('a'))._repr_png_()[1:4] == b'PNG';"
        "assert 'matplotlib.pyplot' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(("name", "start"), [("t.png", b"\x89PNG"), ("t.svg", b"<?xml"), ("t.PDF", b"%PDF")])
def test_show_draws_to_a_file(eight, tmp_path, name, start):
    eight[0].save(tmp_path / "m.nidt")
    result = CliRunner().invoke(app, ["show", str(tmp_path / "m.nidt"), "--plot", str(tmp_path / name)])
    assert result.exit_code == 0
    assert (tmp_path / name).read_bytes().startswith(start)


def test_another_format_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"\.png, \.svg or \.pdf"):
        save(draw_tree(Node("a")), tmp_path / "tree.docx")
    assert not list(tmp_path.iterdir())
