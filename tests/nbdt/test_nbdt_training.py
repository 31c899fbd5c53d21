import copy

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from nidt.nbdt import NBDT

CLASSES = 30


@pytest.fixture(scope="module")
def blobs():
    """The best possible linear layer for round clusters, with training and test rows."""
    torch.manual_seed(0)
    centres, labels = 1.5 * torch.randn(CLASSES, 12) + 1, torch.arange(3000) % CLASSES
    x, head = centres[labels] + torch.randn(3000, 12), nn.Linear(12, CLASSES)
    head.load_state_dict({"weight": centres, "bias": -centres.square().sum(1) / 2})
    return head, (x[:2000], labels[:2000]), (x[2000:], labels[2000:])


@pytest.fixture
def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(12, 32), nn.BatchNorm1d(32), nn.ReLU(), nn.Linear(32, CLASSES))


def accuracy(model, x, y):
    return float((model(x).argmax(1) == y).float().mean())


def changed(before, after):
    old, new = before.state_dict(), after.state_dict()
    return {key for key in old if not torch.equal(old[key], new[key])}


def test_fine_tuning_the_head_closes_most_of_the_gap(blobs):
    head, train, test = blobs
    tree = NBDT(head)
    hierarchy, gap = tree.hierarchy, accuracy(head, *test) - accuracy(tree, *test)
    tree.fine_tune([train])
    assert gap > 0.1
    assert accuracy(head, *test) - accuracy(tree, *test) < gap / 2
    assert tree.hierarchy == hierarchy


def test_only_the_head_of_a_copy_changes_unless_asked(blobs, network):
    original = copy.deepcopy(network)
    tree = NBDT(network).fine_tune(iter([blobs[1]]), head_steps=3)
    assert changed(original, tree.classifier) == {"3.weight", "3.bias"}
    assert all(module.training for module in tree.classifier.modules())
    assert not changed(original, network)
    NBDT(network, copy=False).fine_tune([blobs[1]], head_steps=3)
    assert not changed(tree.classifier, network)


def test_a_head_without_a_bias_learns(blobs):
    torch.manual_seed(0)
    tree = NBDT(nn.Linear(12, CLASSES, bias=False)).fine_tune([blobs[1]], distil=0, head_steps=200)
    assert accuracy(tree, *blobs[2]) > 0.5


def test_a_layer_of_zeros_learns(blobs):
    head = nn.Linear(12, CLASSES)
    nn.init.zeros_(head.weight)
    tree = NBDT(head, hierarchy=list(range(CLASSES))).fine_tune([blobs[1]], distil=0, head_steps=300)
    assert accuracy(tree, *blobs[2]) > 0.85


def test_the_whole_network_learns_and_frozen_weights_stay(blobs, network):
    network[1].requires_grad_(False)
    loader = DataLoader(TensorDataset(*blobs[1]), batch_size=100, shuffle=True)
    tree = NBDT(network.eval()).fine_tune(loader, train="all", head_steps=0, epochs=8, learning_rate=0.03)
    assert accuracy(tree, *blobs[2]) > 0.8
    assert {"0.weight", "1.weight"} & changed(network, tree.classifier) == {"0.weight"}
    assert not tree.classifier.training


@pytest.mark.parametrize("as_pair", [False, True])
def test_a_hugging_face_text_model(as_pair):
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    config = transformers.DistilBertConfig(
        vocab_size=8, dim=16, hidden_dim=16, n_layers=1, n_heads=1, id2label=dict(enumerate("abc"))
    )
    tree = NBDT(transformers.DistilBertForSequenceClassification(config).eval())
    labels = torch.arange(12) % 3
    inputs = {"input_ids": 1 + labels[:, None].repeat(1, 4), "attention_mask": torch.ones(12, 4).long()}
    batch = (inputs, labels) if as_pair else inputs | {"labels": labels}
    tree.fine_tune([batch], train="all", distil=0, head_steps=100, epochs=1)
    assert (tree.layer, tree.classes) == ("classifier", ("a", "b", "c"))
    assert torch.equal(tree.predict(**inputs), labels)


@pytest.mark.parametrize(("progress", "terminal"), [(True, True), (True, False), (False, True)])
def test_the_bar_shows_only_in_terminals(blobs, progress, terminal, monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", str(int(terminal)))
    NBDT(blobs[0]).fine_tune([blobs[1]], head_steps=1, progress=progress)
    assert ("Fitting the head" in capsys.readouterr().err) == (progress and terminal)


X, Y = torch.ones(2, 12), torch.tensor([0, 1])


@pytest.mark.parametrize(
    ("loader", "settings", "message"),
    [
        ([], {}, "no batches"),
        ([X], {}, "Each batch must be"),
        ([(X, Y + 29)], {}, "from 0 to 29, but one is 30"),
        ([(X, Y.float())], {}, "class indices"),
        ([(X, Y[:1])], {}, "2 rows but 1 labels"),
        ([(X, Y), (X * torch.nan, Y)], {}, "batch 1 are not finite"),
        ([(X, Y)], {"train": "body"}, "train must be"),
        ([(X, Y)], {"distil": 2}, "distil must be"),
        ([(X, Y)], {"head_steps": 0}, "head_steps=0 is too few"),
        (iter([(X, Y)]), {"train": "all"}, "loader with a length"),
    ],
)
def test_bad_input_is_named(blobs, loader, settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        NBDT(blobs[0]).fine_tune(loader, **settings)


def test_a_layer_that_does_not_give_the_logits_is_refused():
    torch.manual_seed(0)
    with pytest.raises(ValueError, match="not the output of the layer '0'"):
        NBDT(nn.Sequential(nn.Linear(12, 3), nn.Linear(3, 3)), layer="0").fine_tune([(X, Y)])


@pytest.mark.parametrize(
    ("prepare", "train", "message"),
    [
        (nn.utils.parametrizations.weight_norm, "head", "is computed"),
        (nn.Module.half, "all", "float16"),
        (lambda layer: layer.requires_grad_(False), "all", "every parameter is frozen"),
    ],
)
def test_weights_that_cannot_be_trained_are_refused_untouched(prepare, train, message):
    layer = prepare(nn.Linear(12, 3))
    tree = NBDT(layer)
    with pytest.raises(ValueError, match=message):
        tree.fine_tune([(X.to(layer.weight.dtype), Y)], train=train, head_steps=1)
    assert not changed(layer, tree.classifier)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("hierarchy", [None, [[["no"]], {"agreement": "yes"}]])
def test_two_classes_in_any_precision_leave_no_trace(dtype, hierarchy):
    torch.manual_seed(0)
    layer, x = nn.Linear(2, 2, bias=False).to(dtype).requires_grad_(False), torch.eye(2, dtype=dtype)
    generator = torch.get_rng_state()
    tree = NBDT(layer, ["no", "yes"], hierarchy=hierarchy, copy=False)
    tree.fine_tune([(x, Y)], distil=0, head_steps=100)
    assert [each.back_off(0.6).name for each in tree.explain(x, hard=True)] == ["no", "yes"]
    assert torch.equal(torch.get_rng_state(), generator)
    assert (layer.weight.dtype, layer.weight.requires_grad, layer.training) == (dtype, False, True)
    assert not layer._forward_hooks
