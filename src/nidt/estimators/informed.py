"""The parameters and methods that differ between estimators with a network and those without one."""

import dataclasses
import os
import warnings
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_scalar

from nidt.data.schema import Schema
from nidt.data.tables import Table, read_table
from nidt.estimators.arguments import require_table
from nidt.estimators.base import BaseTree
from nidt.estimators.outcomes import Outcomes, encode_outcomes
from nidt.estimators.page_settings import by_column, column_names, lists_by_column
from nidt.estimators.refitting import refit_estimator
from nidt.estimators.settings import refuse_ignored, require_choice, require_number
from nidt.explain.formulas import linear_terms
from nidt.explain.notation import label
from nidt.model.experience import measure_experience
from nidt.model.fitted import Model
from nidt.networks import MLP, Embedder, Ensemble, with_fields
from nidt.training.network.embedder import OwnEmbeddings
from nidt.training.network.informing import TrainedNetwork
from nidt.training.settings import Settings

MOST_NUMBERS = 2_000
_NETWORK_PREFIX = "network__"


class PlainTree(BaseTree):
    leaf_model: str

    def _settings(self) -> Settings:
        require_choice("leaf_model", self.leaf_model, ("linear", "constant"))
        settings = super()._settings()
        return dataclasses.replace(settings, max_terms=0) if self.leaf_model == "constant" else settings


class InformedTree(BaseTree):
    network: Any
    max_numbers: int
    max_composites: int
    max_correction: float | str | None
    shape: str
    bands: Any
    special: Any
    include: Any
    base_levels: Any
    device: str
    memory: Any
    network_: TrainedNetwork

    def set_params(self, **parameters: Any) -> Any:
        """Set parameters, and return the estimator.

        A name such as "network__effort" replaces `network`, or the default one, with a changed copy.
        """
        nested = {name: value for name, value in parameters.items() if name.startswith(_NETWORK_PREFIX)}
        # The other parameters go first, since `network` and `algorithm` decide which network changes.
        super().set_params(**{name: value for name, value in parameters.items() if name not in nested})
        if hasattr(self.network, "set_params"):  # a scikit-learn transformer has parameters of its own
            super().set_params(**nested)
        elif nested:
            changes = {name.removeprefix(_NETWORK_PREFIX): value for name, value in nested.items()}
            self.network = with_fields(self._network_or_default(), changes)
        return self

    @property
    def has_correction_(self) -> bool:
        """Whether `predict` adds the network's correction. If not, the printed page is the whole model."""
        return self._model().has_correction

    @property
    def history_(self) -> list[str]:
        """A sentence for each change since `fit`: edits, refits and the rounding of a scorecard."""
        return list(self._model().history)

    def refit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        exposure: Any = None,
        offset: Any = None,
        groups: Any = None,
        lock: Any = None,
    ) -> Any:
        """Estimate the page's amounts again on old rows or new, and return the estimator.

        Its curves, points, bands, groupings and splits stay, and so do its constraints. Any neural
        correction is dropped, and intervals need `calibrate` again.

        Parameters
        ----------
        X, y, sample_weight, exposure, offset, groups
            As for `fit`.
        lock : name or list of names, optional
            Columns whose amounts are to stay as they are, like those that a workbook has locked.
        """
        table, outcomes = self._table(require_table(X), offset), Outcomes(y, sample_weight, exposure)
        refit_estimator(self, table, outcomes, groups=groups, lock=lock)
        return self

    def to_workbook(
        self,
        path: str | os.PathLike[str],
        X: Any = None,
        y: Any = None,
        *,
        sample_weight: Any = None,
        exposure: Any = None,
        offset: Any = None,
        formula_only: bool = False,
    ) -> None:
        """Write the page as an .xlsx workbook to read, score rows in and edit. `nidt.load` reads it back.

        Parameters
        ----------
        X, y, sample_weight, exposure, offset : optional
            Rows whose actual and expected totals to show, in place of those of training.
        formula_only : bool, default=False
            Write the page alone of a model that has a neural correction, which is otherwise refused.
        """
        from nidt.editing.workbook.writing import page_for_workbook, write_workbook

        model, experience = page_for_workbook(self._model(), formula_only=formula_only), None
        if any(given is not None for given in (X, y, sample_weight, exposure, offset)):
            if X is None or y is None:
                raise ValueError("To show the experience of other rows, to_workbook needs both X and y.")
            values = model.encode(self._table(require_table(X), offset))
            target, weight = encode_outcomes(model.loss, Outcomes(y, sample_weight, exposure), len(values))
            experience = measure_experience(model, values, target, (weight > 0).astype(float), weight)
        write_workbook(self._saved(model), path, experience)

    def predict_network(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Predict with the informing network alone."""
        return self._decide(self._predict_network(self._table(X, offset)))

    def embed(self, X: Any) -> np.ndarray:
        """The embeddings that the correction reads, shape (rows, embedding size)."""
        model = self._with_network()
        return model.evaluate(self._without_offset(X), model.embeddings, guarded=False)

    def leaf_coefficients(self) -> pd.DataFrame:
        """Each full leaf, with its uncapped correction, as one linear function: a row per leaf.

        The columns are the intercept, "page" for the page's score (or a plain tree's terms in their own
        units), "network" for the network's score, and "embedding 0" onward for the columns of `embed`.
        """
        model = self._with_network()
        network = self.network_.network
        if model.n_outputs > 1:
            raise ValueError(
                "leaf_coefficients needs a single output. For each class's formula, see rules()."
            )
        n_leaves, records = model.tree.n_leaves, []
        full_leaves, page_weights = model.full_leaves, model.page_weights
        if full_leaves is None:
            full_leaves, page_weights = np.zeros((n_leaves, 1 + network.width, 1)), np.ones((n_leaves, 1, 1))
        for full in full_leaves:
            intercept, terms = linear_terms(model, full)
            named = {
                label(model, each.expression): each.coefficient[0] for each in terms if each.term.in_formula
            }
            records.append({"(intercept)": intercept[0]} | named)
        formulas = pd.DataFrame(records).fillna(0.0)
        if page_weights is not None:
            formulas["page"] = page_weights[:, 0, 0]
        names = ["network", *(f"embedding {i}" for i in range(len(network.bias) - 1)), "monotone part"]
        neural = pd.DataFrame(full_leaves[:, -network.width :, 0], columns=names[: network.width])
        return pd.concat([formulas, neural], axis=1).rename_axis("leaf")

    def _predict_network(self, X: Any) -> np.ndarray:
        model = self._with_network()
        return model.evaluate(X, model.network_prediction, guarded=False)

    def _with_network(self) -> Model:
        if self._model().network is None:
            raise ValueError("This model is a page alone, as from a workbook, and has no network.")
        return self._model()

    def _network_or_default(self) -> Any:
        if self.network is not None:
            return self.network
        return MLP() if self.algorithm == "published" else Ensemble()

    def _settings(self) -> Settings:
        settings, network = super()._settings(), self._network_or_default()
        is_auto = isinstance(self.max_correction, str)
        if is_auto and self.max_correction != "auto":
            raise ValueError(f"max_correction must be 'auto', None or a number, not {self.max_correction!r}.")
        cap = (
            np.inf
            if is_auto or self.max_correction is None
            else require_number("max_correction", self.max_correction)
        )
        if hasattr(network, "transform") or hasattr(network, "named_modules"):
            network = Embedder(network)
        elif isinstance(network, TrainedNetwork):
            settings = dataclasses.replace(
                settings, seed=network.seed, validation_fraction=network.validation_fraction
            )
        elif not isinstance(network, Ensemble | MLP | Embedder):
            raise TypeError(
                "network must be an Ensemble, an MLP, an Embedder, a torch module, a fitted transformer "
                f"or a fitted model's network_, not {network!r}."
            )
        return dataclasses.replace(
            settings,
            network=network,
            max_numbers=int(
                check_scalar(self.max_numbers, "max_numbers", Integral, min_val=1, max_val=MOST_NUMBERS)
            ),
            max_composites=int(check_scalar(self.max_composites, "max_composites", Integral, min_val=0)),
            max_correction=None if cap == np.inf else cap,
            always_corrects=not is_auto,
            device=str(self.device),
            memory=self.memory,
        )

    def _for_table(self, settings: Settings, table: Table, *, has_offset: bool) -> Settings:
        require_choice("shape", self.shape, ("lines", "bands"))
        if self.algorithm == "published":
            for name in ("shape", "bands", "special", "include", "base_levels"):
                refuse_ignored(self, name, "is for a page, which algorithm='published' lacks")
            return super()._for_table(settings, table, has_offset=has_offset)
        if self.shape == "bands":
            settings = dataclasses.replace(settings, is_banded=True, max_composites=0, max_terms=0)
        return dataclasses.replace(
            _with_offset(settings) if has_offset else settings,
            bands=lists_by_column(self.bands, table, "bands"),
            include=tuple(column_names(self.include, table.names, "include")),
            base_levels=by_column(self.base_levels, table, "base_levels"),
        )

    def _special_codes(self, table: Table) -> dict[str, list[Any]]:
        return lists_by_column(self.special, table, "special")

    def _given_encoding(self, settings: Settings, X: Any) -> tuple[Schema | None, Any]:
        if isinstance(settings.network, TrainedNetwork):
            return settings.network.schema, settings.network.embedder
        if isinstance(settings.network, Embedder):
            table = read_table(X)
            return None, OwnEmbeddings(settings.network, table.names if table.named else None)
        return None, None

    def _after_fit(self, settings: Settings) -> None:
        if isinstance(settings.network, TrainedNetwork):
            self.network_ = settings.network
            if settings.network.rows_checksum != self.model_.sketch.checksum:
                warnings.warn(
                    "The reused network was trained on other rows than these. If it saw rows that you now "
                    "validate or test on, scores will be too good. In cross-validation, use memory= instead.",
                    stacklevel=3,
                )


def _with_offset(settings: Settings) -> Settings:
    """A correction could scale the offset, so there is none."""
    obstacles = {
        "more than two classes": settings.loss.n_outputs > 1,
        "a correction: leave max_correction out": settings.always_corrects and settings.max_correction != 0,
        "an Embedder": isinstance(settings.network, Embedder),
        "guard=False": not settings.guard,
    }
    for obstacle in (name for name, is_present in obstacles.items() if is_present):
        raise ValueError(f"offset cannot go with {obstacle}.")
    return dataclasses.replace(settings, max_correction=0.0)
