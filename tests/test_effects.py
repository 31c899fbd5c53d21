import io

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from numpy.testing import assert_allclose
from random_pages import odd_customers, with_curves, with_page
from scipy.special import expit

import nidt
from nidt.model.linear import LinearForm

pytestmark = pytest.mark.filterwarnings("ignore::nidt.model.drift.DriftWarning")


def test_an_effect_is_the_change_in_the_average_prediction(fitted, customers):
    X = customers[0]
    frame = fitted.effects()
    assert list(frame) == ["column", "value", "effect", "low", "high", "rows"]
    assert (frame.groupby("column")["rows"].sum() == len(X)).all()
    assert frame["column"].unique().tolist() == fitted.importances()["column"].tolist()
    for name in ("region", "age", "joined"):
        lines = frame[frame["column"] == name]
        assert np.average(lines["effect"], weights=lines["rows"]) == pytest.approx(0, abs=1e-6)
        lines = lines.iloc[np.linspace(0, len(lines) - 1, 5).astype(int)]
        means = np.array([fitted.predict(X.assign(**{name: value})).mean() for value in lines["value"]])
        assert_allclose(
            lines["effect"] - lines["effect"].iloc[0], means - means[0], atol=0.05 * customers[1].std()
        )


def test_a_design_gives_the_score(customers):
    tree = nidt.TreeRegressor(max_leaves=3).fit(*customers)
    for model in (tree.model_, with_page(tree).model_):
        form, values = LinearForm(model), model.encode(odd_customers(customers[0]))
        amounts = np.random.default_rng(0).normal(size=form.amounts.shape)
        assert_allclose(form.design(values) @ form.amounts, model.formula_score(values))
        assert_allclose(
            form.design(values) @ amounts, form.with_amounts(amounts).formula_score(values), atol=1e-9
        )


def test_the_gradient_follows_a_composites_weights(customers):
    paged = with_page(nidt.TreeRegressor(max_leaves=2).fit(*customers))
    line = next(curve for curve in paged.model_.page.curves if len(curve.columns) > 1)
    model = with_curves(paged, line).model_
    form, values = LinearForm(model), model.encode(customers[0])
    gradients = form.gradient(values)[:, len(form.amounts) :]
    for gradient, is_moved in zip(gradients.T, np.eye(len(line.weights)), strict=True):
        moved = with_curves(paged, replace(line, weights=line.weights * (1 + 1e-7 * is_moved))).model_
        change = (moved.formula_score(values) - model.formula_score(values))[:, 0] / 1e-7
        assert_allclose(change, gradient, rtol=1e-3, atol=1e-3 * model.scale)


def draw(task, rng, n_rows=600):
    X = pd.DataFrame({"x": rng.integers(0, 5, n_rows), "z": rng.normal(size=n_rows)})
    score = 0.4 * X["x"] - 1 + 0.8 * X["z"]
    if task == "classes":
        return X, rng.random(n_rows) < expit(score), {}
    if task == "poisson":
        exposure = rng.uniform(0.1, 2, n_rows)
        return X, rng.poisson(exposure * np.exp(score)), {"exposure": exposure}
    if task == "groups":
        group = np.arange(n_rows) // 10
        X["x"] = X["x"][group].to_numpy()
        return X, 0.4 * X["x"] + X["z"] + rng.normal(size=n_rows)[group], {"groups": group}
    return X, score + rng.normal(size=n_rows) * (0.2 + abs(X["x"] - 2)), {}


@pytest.mark.parametrize("task", ["uneven noise", "huber", "classes", "poisson", "groups"])
def test_the_band_is_as_wide_as_the_effect_varies_between_samples(task, monkeypatch):
    monkeypatch.setattr(
        "nidt.explain.effects.LOCAL_SHARE", 1.0
    )  # the formula is right, so nothing is left out
    rng, effects, margins = np.random.default_rng(0), [], []
    loss = {"loss": task} if task in ("huber", "poisson") else {}
    model = (nidt.TreeClassifier if task == "classes" else nidt.TreeRegressor)(max_leaves=1, **loss)
    for _ in range(25):
        X, y, more = draw(task, rng)
        lines = model.fit(X, y, **more).effects("x")
        effects.append(lines["effect"].iloc[-1] - lines["effect"].iloc[0])
        margins.append((lines["high"] - lines["effect"]).iloc[[0, -1]].sum())
    assert 0.7 < np.mean(margins) / 1.96 / np.std(effects) < 1.5


def test_classes_have_their_own_lines_and_names_stay_text(customers):
    X, y = customers
    model = nidt.TreeClassifier(max_leaves=2).fit(
        X.rename(columns={"age": "$a_{$"}), pd.qcut(y, 3, labels=False)
    )
    frame = model.effects("smoker")
    assert_allclose(frame.groupby("value")["effect"].sum(), 0, atol=1e-12)
    assert (frame["low"] < frame["high"]).all()
    figure = model.plot_effects(["$a_{$", "region", "joined"])
    figure.savefig(io.BytesIO(), format="png")
    assert [axes.get_title("left") for axes in figure.axes] == ["$a_{$", "region", "joined"]


def test_a_column_off_the_page_has_an_effect_and_a_band(quick, customers):
    model = quick(max_numbers=1, max_correction=None).fit(*customers)
    name = model.importances().query("correction_only")["column"].iloc[0]
    lines = model.effects(name)
    assert lines["effect"].any() and (lines["low"] < lines["high"]).all()
    with pytest.raises(ValueError, match=r"'agee'.*age"):
        model.effects("agee")
