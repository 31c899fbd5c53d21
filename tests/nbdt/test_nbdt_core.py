import copy
import json

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

from nidt.nbdt import NBDT, Hierarchy, TreeSupervisionLoss

CLASSES = ["cat", "dog", "fox", "car", "bus", "ship", "rock"]
TAXONOMY = [{"animal": ["cat", "dog", "fox"], "vehicle": [["car", "bus"], {"boat": "ship"}]}, "rock"]
RULES = ["mean", "logsumexp"]


def linear(classes=7, seed=0):
    torch.manual_seed(seed)
    return nn.Linear(5, classes)


def loop_over_nodes(tree, x):
    """Each node's log probability, with the mean rule written as the paper has it: by averaging weights."""
    hierarchy, head = tree.hierarchy, tree.head
    columns = {hierarchy.root: x.new_zeros(len(x))}
    for children in hierarchy.children[len(tree.classes) :]:
        groups = [list(hierarchy.members(child)) for child in children]
        if tree.rule == "mean":
            scores = [x @ head.weight[group].mean(0) + head.bias[group].mean() for group in groups]
        else:
            scores = [head(x)[:, group].logsumexp(1) for group in groups]
        columns.update(zip(children, torch.stack(scores).log_softmax(0), strict=True))
    nodes = torch.stack([columns[node] for node in sorted(columns)], 1)
    paths = [nodes[:, list(hierarchy.path(leaf))].sum(1) for leaf in range(len(tree.classes))]
    return nodes, torch.stack(paths, 1)


@pytest.fixture(params=[(shape, rule) for shape in ("induced", "taxonomy") for rule in RULES], ids=str)
def tree(request):
    shape, rule = request.param
    if shape == "induced":
        return NBDT(linear(40), rule=rule).double()
    return NBDT(linear(), CLASSES, hierarchy=TAXONOMY, rule=rule).double()


def test_values_and_gradients_match_a_loop_over_nodes(tree):
    x = (3 * torch.randn(16, 5).double()).requires_grad_()
    for ours, expected in zip(
        (tree.node_log_probabilities(x), tree(x)), loop_over_nodes(tree, x), strict=True
    ):
        torch.testing.assert_close(ours, expected)
        direction, wrt = torch.randn_like(ours), [x, *tree.parameters()]
        torch.testing.assert_close(
            torch.autograd.grad(ours, wrt, direction),
            torch.autograd.grad(expected, wrt, direction, retain_graph=True),
        )


def test_second_derivatives_are_right(tree):
    assert torch.autograd.gradgradcheck(tree, torch.randn(2, 5).double().requires_grad_(), fast_mode=True)


def test_hard_inference_walks_down_the_likeliest_branches(tree):
    x = torch.randn(100, 5).double()
    expected = []
    for row in loop_over_nodes(tree, x)[0].tolist():
        node = tree.hierarchy.root
        while children := tree.hierarchy.children[node]:
            node = max(children, key=row.__getitem__)
        expected.append(node)
    assert tree.predict(x, hard=True).tolist() == expected
    assert tree.predict(x).tolist() != expected


def test_the_loss_is_a_scheduled_sum_of_log_likelihoods(tree):
    x, y = torch.randn(9, 5).double(), torch.randint(7, (9,))
    loss = TreeSupervisionLoss(tree, network_weight=(1, 0), tree_weight=(0, 2))
    network = -tree.logits(x).log_softmax(1)[range(9), y].mean()
    paths = -loop_over_nodes(tree, x)[1][range(9), y].mean()
    one_hot = nn.functional.one_hot(y, len(tree.classes)).double()
    for progress, expected in [(0, network), (0.25, 0.75 * network + 0.5 * paths), (1, 2 * paths)]:
        torch.testing.assert_close(loss(tree.logits(x), y, progress), expected)
        torch.testing.assert_close(loss(tree.logits(x), one_hot, progress), expected)
    with pytest.raises(ValueError, match="progress must be between"):
        loss(tree.logits(x), y, 3)
    with pytest.raises(ValueError, match="tree_weight must be two"):
        TreeSupervisionLoss(tree, tree_weight=0.5)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("scale", [1, 1000])
def test_probabilities_sum_to_one_at_a_thousand_classes(rule, scale):
    tree, x = NBDT(linear(1000), rule=rule), scale * torch.randn(32, 5)
    torch.testing.assert_close(tree(x).exp().sum(1), torch.ones(32), atol=1e-5, rtol=0)
    assert tree.node_log_probabilities(x).isfinite().all()


def test_half_precision_and_empty_batches(tree):
    tree.bfloat16()
    paths = tree(torch.randn(4, 5).bfloat16())
    torch.testing.assert_close(paths.exp().sum(1), torch.ones(4))
    assert tree(torch.empty(0, 5).bfloat16()).shape == (0, len(tree.classes))


def test_induction_groups_rows_by_direction_not_length():
    hierarchy = Hierarchy.induce([[1, 0.1], [0.1, 1], [50, 0], [0, 50]], "abcd")
    assert {frozenset(hierarchy.members(node)) for node in (4, 5)} == {frozenset({0, 2}), frozenset({1, 3})}
    with pytest.raises(ValueError, match="class 'b' are all zero"):
        Hierarchy.induce([[1, 0], [0, 0]], "ab")


def test_a_taxonomy_keeps_its_shape_and_names():
    hierarchy = Hierarchy.from_taxonomy(TAXONOMY, CLASSES)
    assert [hierarchy.names[node] for node in hierarchy.path(5)] == [None, "vehicle", "boat", "ship"]
    assert [hierarchy.members(node) for node in hierarchy.children[-1]] == [(0, 1, 2), (3, 4, 5), (6,)]
    assert hierarchy.parent[hierarchy.root] == -1
    assert hierarchy.with_names({hierarchy.root: "thing"}).names[-1] == "thing"
    assert Hierarchy.from_taxonomy({"all": [0, 1]}, ["crane", "crane"]).names == ("crane", "crane", "all")


@pytest.mark.parametrize(
    ("taxonomy", "classes", "message"),
    [
        (["a", "b"], "abc", "'c' must appear once in the taxonomy, not 0"),
        (["a", ["a", "b"]], "ab", "'a' must appear once in the taxonomy, not 2"),
        (["a", "z"], "ab", "'z', which is not one of the classes"),
        ({"x": ["a", "b"], "y": []}, "ab", "empty group, 'y'"),
        (["a", "a"], "aa", "Several classes are called 'a'"),
    ],
)
def test_a_bad_taxonomy_is_refused(taxonomy, classes, message):
    with pytest.raises(ValueError, match=message):
        Hierarchy.from_taxonomy(taxonomy, classes)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"children": [[], [], [0, 2]]}, "must come after its child"),
        ({"children": [[], [], [0, 0, 1]]}, "child of both"),
        ({"children": [[], [], [0]]}, "Node 1 has no parent"),
        ({"children": [[], [0], [1]]}, "must be leaves"),
        ({"names": ["a"]}, "one name"),
        ({"classes": [1, 2]}, "Expected `str`"),
        ({"format": "other"}, "format"),
    ],
)
def test_json_is_validated(change, message, tmp_path):
    path, hierarchy = tmp_path / "tree.json", Hierarchy.from_taxonomy({"déjà": ["a", "b"]}, "ab")
    hierarchy.save(path)
    assert Hierarchy.load(path) == hierarchy
    path.write_text(json.dumps(json.loads(path.read_bytes()) | change))
    with pytest.raises(ValueError, match=f"tree.json is not a valid hierarchy.*{message}"):
        Hierarchy.load(path)


@pytest.mark.parametrize(
    ("save", "load"), [(torch.save, torch.load), (safetensors.torch.save_file, safetensors.torch.load_file)]
)
def test_state_dict_carries_the_hierarchy(save, load, tmp_path):
    tree, other, x = NBDT(linear(), CLASSES, hierarchy=TAXONOMY), NBDT(linear(seed=1)), torch.randn(3, 5)
    save(tree.state_dict(), tmp_path / "weights")
    other.load_state_dict(load(tmp_path / "weights"))
    assert other.hierarchy == tree.hierarchy
    assert torch.equal(other(x), tree(x))
    assert torch.equal(copy.deepcopy(other)(x), tree(x))


def test_a_state_dict_of_another_rule_or_with_damage_is_refused_before_it_loads():
    state, other = NBDT(linear()).state_dict(), NBDT(linear(seed=1), rule="logsumexp")
    with pytest.raises(ValueError, match="saved with rule='mean', but this tree has rule='logsumexp'"):
        other.load_state_dict(state)
    with pytest.raises(ValueError, match="hierarchy are damaged"):
        other.load_state_dict(state | {"_extra_state": state["_extra_state"][:-5]})
    assert torch.equal(other.head.weight, linear(seed=1).weight)
    with pytest.raises(ValueError, match="rule must be"):
        other.rule = "Mean"


def test_the_loss_refuses_shapes_that_would_broadcast_or_be_cut():
    loss, labels = TreeSupervisionLoss(NBDT(linear())), torch.arange(3)
    with pytest.raises(ValueError, match=r"targets must be .* not \(3, 1\)"):
        loss(torch.zeros(3, 7), labels[:, None], progress=1)
    with pytest.raises(ValueError, match=r"shape \(batch, 7\), but got \(3, 9\)"):
        loss(torch.zeros(3, 9), labels)


def test_naming_the_layer_vouches_for_a_gate_declared_last():
    gated = nn.ModuleDict({"head": linear(), "gate": nn.Sigmoid()})
    with pytest.raises(ValueError, match="give layer="):
        NBDT(gated)
    assert NBDT(gated, layer="head").layer == "head"
    with pytest.raises(ValueError, match="remove its final Sigmoid"):
        NBDT(nn.Sequential(linear(), nn.Sigmoid()), layer="0")


def test_the_hierarchy_follows_the_module_between_devices():
    tree = NBDT(linear(), CLASSES).to("meta")
    assert {buffer.device.type for buffer in tree.buffers()} == {"meta"}
    tree.hierarchy = Hierarchy.from_taxonomy(TAXONOMY, CLASSES)
    assert {buffer.device.type for buffer in tree.buffers()} == {"meta"}


def test_the_layer_is_found_by_its_width_or_its_name():
    heads = nn.ModuleDict({"classes": linear(), "auxiliary": linear(3)})
    assert NBDT(heads, CLASSES).layer == "classes"
    assert NBDT(heads, layer="classes").classes == tuple("0123456")


@pytest.mark.parametrize(
    ("classifier", "settings", "message"),
    [
        (nn.ReLU(), {}, "ReLU has none"),
        (nn.Sequential(linear(), nn.Softmax(1)), {}, "remove its final Softmax"),
        (linear(), {"classes": ["a", "b"]}, "2 classes, but the layer '' has 7"),
        (linear(), {"layer": "fc"}, "layer='fc' is not a linear layer"),
        (linear(), {"rule": "max"}, "rule must be"),
        (linear(2), {"classes": "ba", "hierarchy": Hierarchy.from_taxonomy([0, 1], "ab")}, "same order"),
    ],
)
def test_bad_settings_are_named(classifier, settings, message):
    with pytest.raises(ValueError, match=message):
        NBDT(classifier, **settings)


def test_a_pretrained_image_model():
    transformers = pytest.importorskip("transformers")
    try:
        model = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    except OSError as error:
        pytest.skip(f"The model cannot be downloaded: {error}")
    tree, pixels = NBDT(model, rule="logsumexp", copy=False), torch.randn(2, 3, 64, 64)
    hierarchy = tree.hierarchy
    assert (tree.layer, tree.classes[1][:8]) == ("classifier.1", "goldfish")
    with torch.no_grad():
        nodes, expected = (
            tree.node_log_probabilities(pixel_values=pixels),
            model(pixels).logits.log_softmax(1),
        )
    paths = torch.stack([nodes[:, list(hierarchy.path(leaf))].sum(1) for leaf in range(1000)], 1)
    torch.testing.assert_close(paths, expected, atol=1e-4, rtol=0)
    dogs = range(151, 269)
    neighbours = [set(hierarchy.members(hierarchy.parent[dog])) for dog in dogs]
    assert np.mean([group <= set(dogs) for group in neighbours]) > 0.8
