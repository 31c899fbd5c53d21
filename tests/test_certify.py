import msgspec
import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

import nidt
from nidt import Bounds, FlipGap, GroupGap, Monotone
from nidt.evaluation.certify import Certificate
from nidt.evaluation.certify.structure import monotone_flaws
from nidt.model.basis import Basis
from nidt.model.guard import Guard, Guarded
from nidt.model.terms import Slope

LIMITS = [
    Bounds(when="age > 60", lower=150),
    Monotone("age"),
    FlipGap("sex", at_most=2),
    GroupGap("region", at_most=25, feature=False),
]


def people(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.uniform(18, 80, n_rows), "sex": rng.choice(["f", "m"], n_rows)})
    X["region"] = rng.choice(["north", "south"], n_rows)
    X["height"] = 165 + 12 * (X["sex"] == "m") + rng.normal(0, 4, n_rows)
    y = 2 * X["age"] + 10 * (X["sex"] == "m") + 2 * (X["height"] - 170) + rng.normal(0, 5, n_rows)
    return X, y


TRAIN, TEST = people(500, 0), people(600, 1)


@pytest.fixture(scope="module")
def corrected(quick):
    return quick(constraints=LIMITS, max_correction=None, random_state=0).fit(*TRAIN)


@pytest.fixture(scope="module", params=["page", "corrected"])
def model(request, quick, corrected):
    if request.param == "corrected":
        return corrected
    return quick(constraints=LIMITS, max_correction=0, random_state=0).fit(*TRAIN)


@pytest.fixture(scope="module")
def certificate(model):
    return model.certify(*TEST)


def verdicts(certificate):
    return [finding.verdict for finding in certificate.findings]


def tree(*limits, **settings):
    return nidt.TreeRegressor(constraints=list(limits), random_state=0, **settings).fit(*TRAIN)


def test_verdicts_text_and_json(certificate):
    assert verdicts(certificate) == ["proved", "proved", "proved", "supported"]
    assert certificate.passed and not certificate.violations
    assert "3 proved, 1 supported" in str(certificate) and "trained on" not in str(certificate)
    assert msgspec.json.decode(certificate.to_json(), type=Certificate) == certificate


@pytest.mark.parametrize("predictor", ["predict", "predict_formula"])
def test_figures_match_the_public_predictions(model, certificate, predictor):
    (X, y), predict = TEST, getattr(model, predictor)
    found, predictions = certificate.sensitive["sex"][predictor], pd.Series(predict(X))
    flips = np.abs(predict(X.assign(sex="f")) - predict(X.assign(sex="m")))
    assert (found.flip.mean, found.flip.largest) == pytest.approx((flips.mean(), flips.max()))
    assert found.gap.observed == pytest.approx(np.ptp(predictions.groupby(X["sex"]).mean()))
    assert found.gap.lower > 5 * found.flip.largest  # height is a proxy
    errors = ((predictions - y) ** 2).groupby(X["sex"]).mean().to_dict()
    assert {group.name: group.error for group in found.gap.groups} == pytest.approx(errors)
    assert certificate.prices[predictor].error_with == pytest.approx(((predictions - y) ** 2).mean())


def test_price_of_a_bound():
    (X, y), model = TEST, tree(Bounds(when="age > 60", lower=150))
    finding = model.certify(X, y).findings[0]
    guarded, old = model.predict(X), X["age"] > 60
    model.model_ = replace(model.model_, guarded=False)
    moves, price = guarded - model.predict(X), finding.prices["predict"]
    assert price.rows_moved == (moves > 1e-6).sum() > 0
    assert price.largest_move == pytest.approx(moves.max())
    assert price.error_without == pytest.approx(((model.predict(X) - y) ** 2).mean())
    assert (finding.outcomes.rows, finding.outcomes.contradicting) == (old.sum(), (y[old] < 150).sum())


def test_training_rows_support_nothing(model):
    certificate = model.certify(*TRAIN)
    assert verdicts(certificate) == ["proved", "proved", "proved", "inconclusive"]
    assert "trained on all of these rows" in str(certificate)


def test_a_broken_guard_is_caught(model, monkeypatch):
    def unguarded(guard, values, predictions):
        own = guard.variants[1][guard.state_of(values)]
        moved = predictions[np.arange(len(values)), own] * (1 + own[:, None]) / 2
        return Guarded(moved, moved)

    monkeypatch.setattr(Guard, "apply", unguarded)
    certificate = model.certify(*TEST)
    assert [finding.constraint for finding in certificate.violations] == [LIMITS[0], LIMITS[2]]
    assert not certificate.passed


def test_each_flaw_in_the_structure_is_found(corrected):
    fitted, network = corrected.model_, corrected.model_.network
    plain = tree(Monotone("age")).model_
    backwards = replace(network, slopes=replace(network.slopes, mix=-network.slopes.mix))
    stepping = (Bounds(when="age < 30", lower=99),)
    for flaw, changed in {
        "term_sign": replace(plain, formulas=-plain.formulas),
        "page_weight": replace(fitted, page_weights=-1 - fitted.page_weights),
        "slope_sign": replace(fitted, network=backwards),
        "condition": replace(fitted, constraints=stepping),
    }.items():
        assert monotone_flaws(changed, Monotone("age"), "predict") == (flaw,)
    assert "network_input" in monotone_flaws(fitted, Monotone("height"), "predict")
    assert monotone_flaws(tree(leaf_model="constant").model_, Monotone("age"), "predict") == ("split",)


def test_a_step_on_the_column_spoils_the_proof(corrected):
    fitted, network = corrected.model_, corrected.model_.network
    inputs, age = network.inputs, fitted.schema.position("age")
    assert age in network.columns_read() - network.columns_read_freely()
    step = Basis.of([(Slope(age, 40.0, 41.0, 40.0), 40.0, 1.0)])
    plain = tuple(pack for pack in network.packs if pack.encoding != "ramps")
    stepping = replace(inputs, steps=step)
    units = sum(pack.check(stepping.width(pack.encoding)) for pack in plain)
    slopes = replace(network.slopes, readout=network.slopes.readout[:units])
    changed = replace(network, inputs=stepping, packs=plain, readout=network.readout[:units], slopes=slopes)
    assert monotone_flaws(replace(fitted, network=changed), Monotone("age"), "predict") == ("network_input",)


@pytest.mark.parametrize("name", ["inputs", "slopes", "packs", None])
def test_a_field_that_does_not_declare_its_columns_spoils_the_proof(corrected, name):
    def extended(part):
        kind = msgspec.defstruct("Extended", [("extra", int, 0)], bases=(type(part),), frozen=True)
        return kind(**msgspec.structs.asdict(part))

    network = corrected.model_.network
    if name is None:
        network = extended(network)
    elif name == "packs":
        network = replace(network, packs=(extended(network.packs[0]), *network.packs[1:]))
    else:
        network = replace(network, **{name: extended(getattr(network, name))})
    changed = replace(corrected.model_, network=network)
    assert monotone_flaws(changed, Monotone("age"), "predict") == ("undeclared",)


def test_a_model_that_falls_is_violated():
    model = tree(Monotone("age"))
    model.model_ = replace(model.model_, formulas=-model.model_.formulas)
    assert verdicts(model.certify(*TEST)) == ["violated"]


def test_without_the_guard_only_rows_are_checked():
    model = tree(Bounds(lower=-1000), Bounds(when="age > 90", upper=150), guard=False)
    X, y = TEST[0].assign(age=95.0), TEST[1]
    loose, tight = model.certify(X, y).findings
    assert loose.verdict == "supported"
    assert loose.checks["predict"].broken_share_at_most == pytest.approx(3 / len(X), rel=0.01)
    assert tight.checks["predict"].trial.broken == (model.predict(X) > 150.001).sum() > 0
    assert tight.verdict == "violated"


def test_group_gap_needs_evidence_either_way():
    (X, y), model = TEST, tree(LIMITS[3])
    by_age = X.assign(region=np.where(X["age"] > 50, "north", "south"))
    assert verdicts(model.certify(by_age, y)) == ["violated"]
    assert verdicts(model.certify(by_age[:20], y[:20], sample_weight=1000)) == ["inconclusive"]
    assert verdicts(model.certify(X.assign(region=None), y)) == ["inconclusive"]
    check = model.certify(X.assign(region="north"), y).findings[0].checks["predict"]
    assert (check.verdict, check.gap.absent) == ("inconclusive", ("south",))


def test_a_combination_without_rows_is_inconclusive():
    (X, y), model = TEST, tree(GroupGap(["sex", "region"], at_most=200))
    assert verdicts(model.certify(X, y)) == ["supported"]
    kept = (X["sex"] == "m") | (X["region"] == "north")
    check = model.certify(X[kept], y[kept]).findings[0].checks["predict"]
    assert (check.verdict, check.gap.absent) == ("inconclusive", ("f, south",))


def test_copies_of_the_rows_are_no_more_evidence():
    (X, y), model = TEST, tree(LIMITS[3], Bounds(lower=-1000), guard=False)
    once, repeated = (model.certify(pd.concat([X] * n), pd.concat([y] * n)).findings for n in (1, 5))
    gaps = [findings[0].checks["predict"].gap for findings in (once, repeated)]
    assert gaps[1].upper == pytest.approx(gaps[0].upper)
    shares = [findings[1].checks["predict"].broken_share_at_most for findings in (once, repeated)]
    assert shares[1] == pytest.approx(shares[0])
    resampled = np.random.default_rng(0).integers(40, size=2000)
    assert verdicts(model.certify(X.iloc[resampled], y.iloc[resampled]))[0] == "inconclusive"


@pytest.mark.parametrize("exposure", [None, 0.25])
def test_no_claims_in_a_few_rows_do_not_contradict_a_low_rate(exposure):
    X, years = TRAIN[0], exposure and np.full(500, exposure)
    claims, floor = np.random.default_rng(0).poisson(0.1, 500), 0.05 / (exposure or 1)
    model = nidt.TreeRegressor(loss="poisson", constraints=[Bounds(lower=floor)]).fit(
        X, claims, exposure=years
    )

    def found(n_rows):
        years = exposure and np.full(n_rows, exposure)
        return model.certify(TEST[0][:n_rows], np.zeros(n_rows), exposure=years).findings[0].mean_outcome

    assert found(60).interval == pytest.approx((0, -np.log(0.025) / 60 / (exposure or 1)))
    assert not found(60).contradicts
    assert found(600).contradicts


def test_sensitive_columns_need_not_be_features():
    X, y = TEST
    found = tree().certify(X.assign(tall=X["height"] > 171), y, sensitive=["tall", "age"]).sensitive
    assert found["tall"]["predict"].flip.largest == 0 < found["tall"]["predict"].gap.lower
    assert [group.rows for group in found["age"]["predict"].gap.groups] == [150] * 4


def test_rows_of_weight_zero_are_left_out():
    (X, y), model = TEST, tree(*LIMITS)
    assert model.certify(X, y, sample_weight=np.arange(600) < 300) == model.certify(X[:300], y[:300])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"confidence": 95}, "confidence must be"),
        ({"sensitive": "sexx"}, "Did you mean 'sex'"),
        ({"y": TEST[1][:5]}, "y has 5 rows"),
        ({"X": TEST[0].drop(columns="region")}, "lacks.*region"),
    ],
)
def test_bad_arguments(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        model.certify(**{"X": TEST[0], "y": TEST[1], **arguments})


@pytest.fixture(scope="module")
def applicants():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=2000), "sex": rng.choice(["f", "m"], 2000)})
    return X, X["x"] + (X["sex"] == "m") + rng.logistic(0, 0.5, 2000)


def test_equal_opportunity_is_measured_on_the_positives_decisions(applicants):
    X, y = applicants[0], applicants[1] > 1
    limits = [
        GroupGap("sex", at_most=0.1, on="decisions", among="positives"),
        Bounds(when="x < -1", lower=0.2),
    ]
    model = nidt.TreeClassifier(threshold=0.4, constraints=limits).fit(X[:1000], y[:1000])
    X, y = X[1000:], y[1000:]
    certificate = model.certify(X, y)
    rows = X.assign(decision=model.predict(X), probability=model.predict_proba(X)[:, 1])
    check = certificate.findings[0].checks["predict"]
    positives = rows[y].groupby("sex").mean()
    assert check.gap.observed == pytest.approx(np.ptp(positives["decision"]))
    assert check.beside.observed == pytest.approx(np.ptp(positives["probability"]))
    assert check.gap.ungrouped == 0
    overall = certificate.sensitive["sex"]["predict"].decisions
    assert overall.observed == pytest.approx(np.ptp(rows.groupby("sex")["decision"].mean()))
    found = certificate.findings[1].mean_outcome
    assert (found.mean, found.contradicts) == (pytest.approx(y[X["x"] < -1].mean()), True)
    assert "log loss" in str(certificate)
    assert model.certify(X[~y], y[~y]).findings[0].verdict == "inconclusive"


def test_many_classes_report_the_widest_gap(applicants):
    X, y = applicants[0], np.digitize(applicants[1], [0, 1])
    model = nidt.TreeClassifier(constraints=[FlipGap("sex", at_most=0.1)]).fit(X, y)
    certificate = model.certify(X, y)
    gaps = np.ptp(pd.DataFrame(model.predict_proba(X)).groupby(X["sex"]).mean().to_numpy(), axis=0)
    gap = certificate.sensitive["sex"]["predict"].gap
    assert (gap.observed, gap.label) == (pytest.approx(gaps.max()), str(gaps.argmax()))
    assert certificate.findings[0].verdict == "proved"
