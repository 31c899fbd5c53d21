import itertools
import math
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.stats import entropy

from nidt.nbdt import NBDT, wordnet

CLASSES = ["beagle", "poodle", "pug", "cat", "car", "bus"]
TAXONOMY = {"animal": [{"dog": ["beagle", "poodle", "pug"]}, "cat"], "vehicle": ["car", "bus"]}


def random_tree(count, **settings):
    torch.manual_seed(count)
    return NBDT(torch.nn.Linear(8, count), **settings), 4 * torch.randn(20, 8)


@pytest.fixture(scope="module")
def explain():
    """Explains rows of class probabilities."""
    layer = torch.nn.Linear(6, 6, bias=False)
    torch.nn.init.eye_(layer.weight)
    tree = NBDT(layer, CLASSES, hierarchy=TAXONOMY, rule="logsumexp")
    return lambda *rows, **options: tree.explain(torch.tensor(rows).clamp(min=1e-9).log(), **options)


def texts(figure):
    return [" ".join(text.get_text().split()) for text in figure.axes[0].texts]


@pytest.mark.parametrize("rule", ["mean", "logsumexp"])
@pytest.mark.parametrize("hard", [False, True])
def test_each_sample_gets_the_path_to_its_own_prediction(rule, hard):
    tree, x = random_tree(30, rule=rule)
    explanations, probabilities = tree.explain(x, hard=hard), tree(x).detach().exp().numpy()
    assert [each.leaf for each in explanations] == tree.predict(x, hard=hard).tolist()
    assert len({each.leaf for each in explanations}) > 1
    for each, row in zip(explanations, probabilities, strict=True):
        assert tuple(step.node for step in each.steps) == tree.hierarchy.path(each.leaf)[1:]
        assert math.prod(step.probability for step in each.steps) == pytest.approx(row[each.leaf], rel=1e-4)
        for step in each.steps:
            masses = [
                row[list(tree.hierarchy.members(k))].sum() for k in tree.hierarchy.children[step.parent]
            ]
            assert step.entropy == pytest.approx(entropy(masses, base=2), abs=1e-4)
            assert step.path_probability == pytest.approx(
                row[list(tree.hierarchy.members(step.node))].sum(), rel=1e-4
            )


def test_ambiguity_allows_for_the_number_of_branches(explain):
    (each,) = explain([0.35, 0.075, 0.075, 0, 0.25, 0.25])
    assert each.steps[-1].entropy > each.steps[0].entropy
    assert (each.most_ambiguous.name, each.most_ambiguous.runner_up) == ("animal", "vehicle")


def test_backing_off(explain):
    (each,) = explain([0.25, 0.24, 0.21, 0.28, 0.01, 0.01])
    assert each.prediction.name == "cat"
    assert [each.back_off(level).name for level in (0.2, 0.6, 0.9, 1)] == [
        "beagle",
        "dog",
        "animal",
        "any class",
    ]
    assert each.back_off(0.6).classes == ("beagle", "poodle", "pug")
    assert str(each.back_off(0.6)) == "some kind of dog (3 classes, 70%)"
    with pytest.raises(ValueError, match="between 0 and 1, not 90"):
        each.back_off(90)


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("mostly dog", "some kind of dog, or similar"),
        ("hound or toy dog", "hound or toy dog"),
        (None, "one of beagle, poodle and 1 more"),
    ],
)
def test_an_answer_claims_no_more_than_the_name_does(name, answer):
    tree = NBDT(torch.nn.Linear(1, 4), CLASSES[:4], hierarchy=[CLASSES[:3], "cat"], rule="logsumexp")
    tree.hierarchy = tree.hierarchy.with_names({4: name})
    torch.nn.init.zeros_(tree.head.bias)
    (each,) = tree.explain(torch.zeros(1, 1))
    assert str(each.back_off(0.7)) == f"{answer} (3 classes, 75%)"
    assert str(each.back_off(0.9)) == "any class (4 classes, 100%)"


def test_ranking(explain):
    batch = explain([1.0, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0.5, 0.5], [0.7, 0, 0, 0.3, 0, 0])
    assert batch.by_ambiguity() == [1, 2, 0]
    assert batch.by_ambiguity("animal")[0] == 2  # the vehicle is torn there too, but never arrives
    with pytest.raises(ValueError, match="No inner node is 'plant'"):
        batch.by_ambiguity("plant")


def test_text(explain):
    lines = str(explain([0.5, 0, 0, 0.3, 0.2, 0])[0]).splitlines()
    assert lines[0] == "beagle (50%)"
    assert lines[3].endswith("50%  0.95  dog  <- least sure; else cat")


def test_a_broken_output_names_its_sample(explain):
    with pytest.raises(ValueError, match="sample 1 is not a number"):
        explain([1.0] * 6, [math.nan] * 6)


@pytest.mark.parametrize("method", ["explain", "predict"])
def test_inference_leaves_a_training_module_as_it_was(method):
    network = torch.nn.Sequential(torch.nn.BatchNorm1d(8), torch.nn.Dropout().eval(), torch.nn.Linear(8, 4))
    tree = NBDT(network)
    getattr(tree, method)(torch.ones(3, 8))
    assert [layer.training for layer in tree.classifier] == [True, False, True]
    assert tree.classifier[0].num_batches_tracked == 0


@pytest.mark.parametrize("count", [10, 100, 1000])
@pytest.mark.parametrize("is_flat", [False, True])
def test_plots_fit_a_page_and_no_text_overlaps(count, is_flat):
    tree, x = random_tree(count, hierarchy=list(range(count)) if is_flat else None)
    for figure in (tree.plot(), tree.explain(x)[0].plot()):
        assert figure.get_figwidth() < 8.3 and figure.get_figheight() < 11.7
        figure.draw_without_rendering()
        boxes = [text.get_window_extent() for text in figure.axes[0].texts]
        assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))


def test_folded_branches_account_for_every_class_and_open():
    tree, _ = random_tree(200)
    shown = texts(tree.plot(max_branches=6))
    sizes = [int(text.split()[0]) for text in shown if re.fullmatch(r"\d+ classes", text)]
    assert (len(sizes), sum(sizes)) == (6, 200)
    node = next(int(text.split()[1]) for text in shown if text.startswith("node "))
    assert f"Hierarchy of {sizes[0]} classes" in texts(tree.plot(np.int64(node)))


def test_names_stay_text():
    tree = NBDT(torch.nn.Linear(2, 2), ["$x^$", "red\x1b[31m"])
    each = tree.explain(torch.ones(1, 2))[0]
    assert "\x1b" not in str(each) + "".join(texts(each.plot()))
    assert "$x^$" in texts(tree.plot())


def test_the_guide_runs_on_a_real_model(tmp_path, monkeypatch, capsys):
    transformers = pytest.importorskip("transformers")
    try:
        wordnet.load()
        transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    except (ImportError, LookupError, OSError) as error:
        pytest.skip(str(error))
    guide = (Path(__file__).parents[2] / "docs" / "nbdt.md").read_text(encoding="utf-8")
    (example,) = re.findall(r"^```python download\n(.*?)^```", guide, re.DOTALL | re.MULTILINE)
    monkeypatch.chdir(tmp_path)
    exec(compile(example, "nbdt.md", "exec"), {})
    assert "military uniform" in capsys.readouterr().out
    assert (tmp_path / "path.png").exists()
