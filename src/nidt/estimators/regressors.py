"""The regressors."""

import warnings
from typing import Any

import numpy as np
from msgspec.structs import replace
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from nidt.data.copies import find_copies
from nidt.estimators.base import BaseTree, Objective
from nidt.estimators.informed import InformedTree, PlainTree
from nidt.estimators.outcomes import encode_target, read_exposure
from nidt.estimators.settings import refuse_ignored, require_choice, require_number
from nidt.losses import Huber, Squared, Tweedie, has_exposure
from nidt.model.fitted import Model, in_chunks
from nidt.model.intervals import Intervals

_POWERS = {"poisson": 1.0, "tweedie": None, "gamma": 2.0}


class _Regressor(RegressorMixin, BaseTree):
    loss: str
    tweedie_power: float
    target_transform: Any
    # As for RidgeCV, this tells scikit-learn's checks that the penalty is tuned, and `alpha` not to be set.
    alphas = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss in _POWERS or self.target_transform is not None
        return tags

    def predict(self, X: Any, *, exposure: Any = None, offset: Any = None) -> np.ndarray:
        """Predict each row of X. Columns are matched by name, and extra ones are ignored.

        A model fitted with `exposure` predicts a rate, or with `exposure` here the expected total.
        One fitted with `offset` needs it here too, or as a column of X.
        """
        return self._times_exposure(super().predict(X, offset=offset), exposure)

    def predict_formula(self, X: Any, *, exposure: Any = None, offset: Any = None) -> np.ndarray:
        """Predict with the printed page or formulas alone. `exposure` is as for `predict`."""
        return self._times_exposure(super().predict_formula(X, offset=offset), exposure)

    def predict_interval(self, X: Any, level: float = 0.9, *, offset: Any = None) -> np.ndarray:
        """Intervals meant to hold a share `level` of true outcomes, shape (rows, 2).

        After `fit` they rest on the validation rows, and the level is approximate; `calibrate` makes
        it a guarantee. They are not clipped to `Bounds`, which constrain predictions, not outcomes.
        """
        model = self._model()
        return model.evaluate(
            self._table(X, offset), lambda values: _intervals(model).ends(model.parts(values), level)
        )

    def calibrate(self, X: Any, y: Any, *, offset: Any = None) -> Any:
        """Set the intervals' size on rows that `fit` never saw, and return the estimator.

        An interval then holds a new outcome with probability at least `level`, if these rows and the
        new one come from the same source. Predictions do not change.
        """
        model = self._model()
        values, intervals = model.encode(self._table(X, offset)), _intervals(model)
        target = encode_target(model.loss, y, np.ones(len(values)))
        if not len(values):
            raise ValueError("calibrate needs at least one row.")
        exact = model.sketch.share_seen(model.schema, values) < 0.5
        if not exact:
            warnings.warn(
                "Most of these rows trained the model, so its intervals will be too narrow.", stacklevel=2
            )
        copies = find_copies(model.schema, values, target, np.ones(len(values)))
        distinct = np.repeat(copies.first, copies.observations.astype(int))
        scores = in_chunks(lambda rows: intervals.score(model.parts(values[rows]), target[rows]), distinct)
        self.model_ = replace(
            model, intervals=intervals.calibrated(scores, np.ones(len(scores)), exact=exact)
        )
        return self

    def _objective(self, y: Any, sample_weight: Any, *, constant: bool, has_exposure: bool) -> Objective:
        require_choice("loss", self.loss, ("squared_error", "huber", *_POWERS))
        require_choice("target_transform", self.target_transform, (None, "log", "sqrt"))
        if self.loss != "tweedie":
            refuse_ignored(self, "tweedie_power", "needs loss='tweedie'", also=_POWERS.get(self.loss))
        if self.loss not in _POWERS:
            if has_exposure:
                raise ValueError(f"exposure needs loss='poisson', 'tweedie' or 'gamma', not {self.loss!r}.")
            return Objective((Huber if self.loss == "huber" else Squared)(self.target_transform))
        if self.target_transform is not None:
            raise ValueError(f"loss={self.loss!r} already has a log link, so it takes no target_transform.")
        power = _POWERS[self.loss] or require_number("tweedie_power", self.tweedie_power)
        return Objective(Tweedie(power, has_exposure))

    def _times_exposure(self, rate: np.ndarray, exposure: Any) -> np.ndarray:
        if exposure is None:
            return rate
        if not has_exposure(self._model().loss):
            raise ValueError("This model was fitted without exposure.")
        return rate * read_exposure(exposure, len(rate))

    def _decide(self, prediction: np.ndarray) -> np.ndarray:
        return prediction[:, 0]


def _intervals(model: Model) -> Intervals:
    if model.intervals is None:
        raise ValueError(
            "A model fitted with exposure has no intervals: they would depend on each row's exposure."
        )
    return model.intervals


class NIDTRegressor(_Regressor, InformedTree):
    """A printed page of curves, composites and a small tree, which a neural network teaches and may correct.

    Parameters
    ----------
    max_numbers : int, default=150
        The page's budget, at most 2,000. The page stays smaller if more numbers gain too little.
    max_composites : int, default=10
        Weighted sums of columns, each with a curve of its own; 0 for curves and a tree alone.
    max_leaves : int or None, default=8
        A fit may use fewer.
    max_terms : int or None, default=6
        The most curves under the tree's nodes that serve one leaf; None for no limit.
    max_correction : "auto", float or None, default="auto"
        "auto" keeps the network's correction only if validation rows show a clear gain, and None
        always. A number is the most that it may move a prediction from the page; 0 leaves it out.
    shape : {"lines", "bands"}, default="lines"
        "bands" makes every curve a table of steps, with no composites and a constant in each leaf.
    bands : dict, optional
        Your own band edges, or points of a line, for some columns: {"age": [25, 40, 65]}.
    special : dict, optional
        Values that are codes, not quantities: {"months": [-9, -8]}. Each gets an amount of its own.
    include : list of names, optional
        Columns that are on the page whatever they gain.
    base_levels : dict, optional
        The level, or a value in the band, whose amount is 0 (or whose factor is 1): {"region": "north"}.
    loss : {"squared_error", "huber", "poisson", "tweedie", "gamma"}, default="squared_error"
        The last three have a log link, so their amounts multiply, and they take `exposure`.
    tweedie_power : float from 1 to 2, default=1.5
    target_transform : {"log", "sqrt"}, optional
        Fit the transformed target under squared or Huber loss. Predictions and constraints stay in
        the original units; `max_correction` is in the transformed ones, as it is under a log link.
    constraints : list of Bounds, Monotone, FlipGap and GroupGap, optional
    guard : bool, default=True
        False leaves only the paper's programs, for comparison. Bounds then hold on the training
        rows alone, and FlipGap only while a flip keeps a training row in its leaf.
    max_depth : int or None, default=None
    min_samples_split : int, float or None, default=None
        The fewest rows in a node that is split. None means 2, or 5% under the published algorithm.
    min_samples_leaf : int, float or None, default=None
        A float is a share of the rows. None means 20 rows, or 1.5% of the rows if that is more
        (less above 16 leaves).
    max_bins : int or None, default=None
        Thresholds tried per column in a node, at most 255, before the best is refined. None means
        16, or every threshold for CART and the published algorithm.
    lookahead : int from 0 to 3, default=2
        Judge each split by the best splits this many levels below it, too. 0 is greedy.
        A page looks ahead only when no plainer move gains.
    network : Ensemble, MLP, Embedder or a fitted model's `network_`, default=Ensemble()
    algorithm : {"default", "published"}, default="default"
        "published" is Algorithm 1 of the paper: an `MLP`, all columns and embeddings in each leaf
        under plain ridge, and no pruning. It has no page, and ignores `max_leaves` and `max_terms`.
    alpha : float, default=1.0
        The ridge penalty of the published algorithm, on standardised columns.
    l1_ratio : float from 0 to 1, default=0.0
        The share that is lasso of the page's light penalty, or of a plain tree's.
    categorical : list of names or positions, optional
        Columns of numbers to treat as categories.
    exact_labels : bool, default=False
        Keep apart labels that differ only in case or spacing, such as "a" and "A".
    validation_fraction : float or None, default=None
        The share of rows held out to stop the network, judge the correction and size intervals.
        None means 10%, but 30 rows or 20% of a tiny table, and at most 20,000 rows.
    memory : path or joblib.Memory, optional
        A folder that caches trained networks, so that a search over the page's settings trains one
        network for each fold.
    device : str, default="cpu"
        Where the network trains. The fitted model needs no device.
    verbose : bool, default=False
        Show a progress bar on a terminal.
    random_state : int, RandomState or None, default=0
    n_jobs : int or None, default=None
        Threads; None for one and -1 for all. The model does not depend on it.

    Attributes
    ----------
    has_correction_ : bool
        False if the page is the whole model.
    history_ : list of str
        What has changed since `fit`.
    network_ : TrainedNetwork
    n_features_in_ : int
    feature_names_in_ : array of str, if X had names
    """

    def __init__(
        self,
        *,
        max_numbers: int = 150,
        max_composites: int = 10,
        max_leaves: int | None = 8,
        max_terms: int | None = 6,
        max_correction: float | str | None = "auto",
        shape: str = "lines",
        bands: Any = None,
        special: Any = None,
        include: Any = None,
        base_levels: Any = None,
        loss: str = "squared_error",
        tweedie_power: float = 1.5,
        target_transform: str | None = None,
        constraints: Any = None,
        guard: bool = True,
        max_depth: int | None = None,
        min_samples_split: float | None = None,
        min_samples_leaf: float | None = None,
        max_bins: int | None = None,
        lookahead: int = 2,
        network: Any = None,
        algorithm: str = "default",
        alpha: float = 1.0,
        l1_ratio: float = 0.0,
        categorical: Any = None,
        exact_labels: bool = False,
        validation_fraction: float | None = None,
        memory: Any = None,
        device: str = "cpu",
        verbose: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())


class TreeRegressor(_Regressor, PlainTree):
    """A regression tree with a short linear formula, or a constant, in each leaf. It has no network.

    Parameters
    ----------
    leaf_model : {"linear", "constant"}, default="linear"
        "constant" is CART: every threshold is tried on all rows, with no shrinkage or pruning,
        and `min_samples_leaf=None` means one row.
    max_terms : int or None, default=6
        Columns in one leaf's formula; None for all.
    validation_fraction : float or None, default=None
        The share of rows held out to choose shrinkage and pruning, and to size intervals.
    lookahead : int from 0 to 3, default=0
        1 or 2 often gives a better tree, and takes several times as long.

    The other parameters are those of `NIDTRegressor`.
    """

    def __init__(
        self,
        *,
        leaf_model: str = "linear",
        max_leaves: int | None = 8,
        max_terms: int | None = 6,
        loss: str = "squared_error",
        tweedie_power: float = 1.5,
        target_transform: str | None = None,
        constraints: Any = None,
        guard: bool = True,
        max_depth: int | None = None,
        min_samples_split: float | None = None,
        min_samples_leaf: float | None = None,
        max_bins: int | None = None,
        lookahead: int = 0,
        algorithm: str = "default",
        alpha: float = 1.0,
        l1_ratio: float = 0.0,
        categorical: Any = None,
        exact_labels: bool = False,
        validation_fraction: float | None = None,
        verbose: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())
