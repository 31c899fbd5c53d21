import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.kernel_approximation import RBFSampler

import nidt
from nidt.training.network import ensemble

SMALL_MLP = nidt.MLP(width=16, max_epochs=15, learning_rate=0.02)


def unexplained(embeddings, source):
    """The largest part of the embeddings that is not a linear function of the source's."""
    design = np.column_stack([np.ones(len(source)), source])
    return np.abs(embeddings - design @ np.linalg.lstsq(design, embeddings)[0]).max()


@pytest.fixture
def module():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        layers = torch.nn.Linear(4, 6), torch.nn.Tanh(), torch.nn.Dropout(0.5), torch.nn.Linear(6, 1)
    return torch.nn.Sequential(*layers)


@pytest.fixture(scope="module")
def with_small_mlp(numbers):
    return nidt.NIDTRegressor(network=SMALL_MLP).fit(*numbers)


@pytest.mark.parametrize(
    "option",
    [
        {"layers": 3},
        {"width": 24},
        {"activation": "elu"},
        {"activation": "tanh"},
        {"dropout": 0.2},
        {"embedding_size": 4},
        {"max_epochs": 3},
        {"batch_size": 64},
        {"learning_rate": 0.01},
    ],
    ids=str,
)
def test_each_mlp_option_changes_the_network(numbers, with_small_mlp, option):
    X, y = numbers
    changed = nidt.NIDTRegressor(network=dataclasses.replace(SMALL_MLP, **option)).fit(X, y)
    assert not np.allclose(changed.predict_network(X), with_small_mlp.predict_network(X))
    assert changed.embed(X).shape == (len(X), option.get("embedding_size", 10))
    assert changed.score(X, y) > 0.5


def test_patience_stops_training(numbers):
    X, y = numbers
    short, endless = (dataclasses.replace(SMALL_MLP, patience=2, max_epochs=n) for n in (300, 100_000))
    first, second = (nidt.NIDTRegressor(network=mlp).fit(X, y).predict_network(X) for mlp in (short, endless))
    assert_array_equal(first, second)


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (nidt.MLP, "layers", 0),
        (nidt.MLP, "dropout", 1),
        (nidt.MLP, "activation", "gelu"),
        (nidt.Ensemble, "effort", 0),
    ],
)
def test_a_bad_option_is_named(kind, name, value):
    with pytest.raises(ValueError, match=name):
        kind(**{name: value})


@pytest.mark.parametrize("size", [0, 3])
def test_embedding_size_limits_the_ensemble(quick, numbers, size):
    X, y = numbers
    assert quick(network=nidt.Ensemble(0.1, size)).fit(X, y).embed(X).shape == (len(X), size)


@pytest.mark.parametrize(
    "network",
    [nidt.Ensemble(0.2), *(dataclasses.replace(SMALL_MLP, activation=a) for a in ("relu", "elu", "tanh"))],
)
def test_numpy_predicts_what_torch_trained(customers, new_customers, network, monkeypatch):
    seen, member_weights = [], ensemble._member_weights

    def record(torch_scores, *arguments):
        weights = member_weights(torch_scores, *arguments)
        seen.append(weights @ torch_scores[:, :, 0])
        return weights

    monkeypatch.setattr(ensemble, "_member_weights", record)
    (X, y), (X_val, y_val) = customers, new_customers
    model = nidt.NIDTRegressor(network=network).fit(X, y, X_val=X_val, y_val=y_val)
    assert_allclose((model.predict_network(X_val) - y.mean()) / y.std(ddof=0), seen[0], atol=1e-4)


def test_a_module_supplies_the_embeddings(module, numbers):
    X, y = numbers
    model = nidt.NIDTRegressor(network=nidt.Embedder(module, layer="2")).fit(X, y)
    hidden = module[:2](torch.tensor(X, dtype=torch.float32)).detach().numpy()
    assert model.embed(X).shape == hidden.shape
    assert unexplained(model.embed(X), hidden) < 1e-3
    assert module.training


def test_changing_a_module_later_does_not_change_the_model(module, numbers):
    X, y = numbers
    model = nidt.NIDTRegressor(network=module).fit(X, y)
    before = model.embed(X)
    torch.nn.init.zeros_(module[0].weight)
    assert_array_equal(model.embed(X), before)


def test_a_module_gets_columns_in_their_training_order(module, numbers):
    X, y = pd.DataFrame(numbers[0], columns=list("abcd")), numbers[1]
    model = nidt.NIDTRegressor(network=nidt.Embedder(module, layer="1")).fit(X, y)
    assert_array_equal(model.embed(X[list("dcba")]), model.embed(X))


def test_a_transformer_supplies_the_embeddings_and_survives_clone(numbers):
    X, y = numbers
    transformer = RBFSampler(n_components=8, random_state=0).fit(X)
    model = clone(nidt.NIDTRegressor(network=nidt.Embedder(transformer, embedding_size=5))).fit(X, y)
    assert model.embed(X).shape == (len(X), 5)
    assert unexplained(model.embed(X), transformer.transform(X)) < 1e-8


@pytest.mark.parametrize("cap", ["auto", None])
@pytest.mark.parametrize("kind", ["module", "transformer"])
def test_own_embeddings_can_be_pickled_but_not_saved(kind, cap, module, numbers, tmp_path):
    X, y = numbers
    source = module if kind == "module" else RBFSampler(random_state=0).fit(X)
    model = nidt.NIDTRegressor(network=nidt.Embedder(source), max_correction=cap).fit(X, y)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    with pytest.raises(ValueError, match="only be pickled"):
        model.save(tmp_path / "model.nidt")
    assert not list(tmp_path.iterdir())


def test_an_unusable_source_is_explained(module, numbers):
    with pytest.raises(ValueError, match="no layer 'last'"):
        nidt.NIDTRegressor(network=nidt.Embedder(module, layer="last")).fit(*numbers)
    with pytest.raises(ValueError, match="not fitted"):
        nidt.NIDTRegressor(network=RBFSampler()).fit(*numbers)
    with pytest.raises(TypeError, match="torch module or a fitted transformer"):
        nidt.Embedder(np.tanh)
    with pytest.raises(ValueError, match="layer"):
        nidt.Embedder(RBFSampler(), layer="1")


@pytest.mark.filterwarnings("error")
def test_a_reused_network_is_not_trained_again(informed, customers, monkeypatch):
    X, y = customers
    monkeypatch.delattr(ensemble, "train_network")
    same = clone(nidt.NIDTRegressor(network=informed.network_, max_correction=None, random_state=5)).fit(X, y)
    smaller = nidt.NIDTRegressor(network=informed.network_, max_leaves=2).fit(X, y)
    assert_array_equal(same.predict(X), informed.predict(X))
    assert_array_equal(smaller.embed(X), informed.embed(X))
    assert smaller.get_n_leaves() == 2


def test_reuse_on_other_rows_warns(informed, new_customers):
    with pytest.warns(UserWarning, match="trained on other rows"):
        nidt.NIDTRegressor(network=informed.network_).fit(*new_customers)


def test_reuse_keeps_the_column_names_of_the_network(informed, customers):
    X, y = customers
    model = nidt.NIDTRegressor(network=informed.network_, max_correction=None).fit(X.iloc[:, ::-1], y)
    assert_array_equal(model.predict(X), informed.predict(X))


@pytest.mark.parametrize("cap", [0, 20.0])
def test_max_correction_caps_the_neural_part(informed, customers, new_customers, cap):
    X, _ = new_customers
    assert np.abs(informed.predict(X) - informed.predict_formula(X)).max() > 20
    model = nidt.NIDTRegressor(network=informed.network_, max_correction=cap).fit(*customers)
    assert np.abs(model.predict(X) - model.predict_formula(X)).max() == pytest.approx(cap)
    assert model.has_correction_ == (cap > 0)
    assert ("at most 20" in " ".join(str(model.rules()).split())) == (cap > 0)
