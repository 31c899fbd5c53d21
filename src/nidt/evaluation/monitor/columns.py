"""The checks on one column: its distribution, its odd cells and its units."""

import zlib
from collections.abc import Iterator

import numpy as np
from scipy.special import stdtrit

from nidt.evaluation.codes import codes_of
from nidt.evaluation.monitor.evidence import Evidence
from nidt.evaluation.monitor.results import Rate, Stability
from nidt.evaluation.monitor.tally import Tally
from nidt.model.drift import UNKNOWN_SHARE
from nidt.model.fitted import Model
from nidt.model.moments import Moments, ratio
from nidt.model.norms import N_BANDS, Norms, band_numbers
from nidt.wording import cell, percent, rough

CHECKS = 5  # the most for one column, besides one for each of its codes
OWN_BIN_SHARE, OWN_BIN_ROWS = 0.02, 10  # a level with less of either shares a bin with others
MATERIAL_FACTOR = 1.5
# Training's count of rows with barely known levels varies several times as much as a plain count does.
UNSEEN_INFLATION = 6


class ColumnCheck:
    def __init__(self, model: Model, norms: Norms | None, tally: Tally, evidence: Evidence, j: int) -> None:
        assert model.population is not None
        self.model, self.norms, self.tally, self.evidence, self.j = model, norms, tally, evidence, j
        self.column, self.histogram = model.schema.columns[j], model.population.histogram(j)
        self.counts = tally.bins[:, model.population.start[j] : model.population.start[j + 1]]
        self.is_by_weight = norms is not None and norms is model.norms[0]

    def result(self, effect: float | None) -> Stability:
        is_category, (psi, has_shifted) = self.column.kind == "category", self.shift()
        (blank, blank_finding), (outside, outside_finding) = self._blank(), self._outside()
        findings = [text for text in (self._units(), outside_finding, blank_finding) if text]
        findings += self._commoner_codes()
        if has_shifted and psi is not None:
            findings.append(f"has shifted from its training distribution (PSI {psi:.2f})")
        alerts = (f"Column {self.column.name!r} {'. It '.join(findings)}.",) if findings else ()
        unseen, out_of_range = (outside, None) if is_category else (None, outside)
        return Stability("column", self.column.name, psi, alerts, effect, blank, unseen, out_of_range)

    def shift(self) -> tuple[float | None, bool]:
        if self.norms is None:
            return None, False
        by_rows = self.histogram.rows / self.histogram.rows.sum()
        shares = self._trained_shares()
        inflation, chosen_bins = 1.0, 0
        if self.column.kind == "category":
            bins, chosen_bins = self._level_bins(shares[:-2])
            shares, inflation = self._with_expected_unseen(shares), self._unseen_inflation()
            bins = np.r_[bins, bins.max(initial=-1) + 1]
        else:
            bins = self._number_bins(shares[:-1])
        bins = np.r_[bins, bins.max() + 1]  # for blanks
        expected, counts = np.bincount(bins, shares), np.array([np.bincount(bins, c) for c in self.counts])
        heaviness = np.maximum(ratio(expected, np.bincount(bins, by_rows)), 1) if self.is_by_weight else 1.0
        inflations = np.ones(len(expected))
        inflations[-2] = inflation
        psi, has_shifted = self.evidence.shift(
            expected, counts, inflation=np.maximum(heaviness, inflations), chosen_bins=chosen_bins
        )
        return psi, has_shifted and not self._is_only_later(expected[:-1], counts[0, :-1])

    def _is_only_later(self, expected: np.ndarray, counts: np.ndarray) -> bool:
        """New rows are later as a matter of course, so at no date should more of them lie before it."""
        if self.column.kind != "date" or not (counts.any() and expected.any()):
            return False
        earlier = counts.cumsum() / counts.sum() - expected.cumsum() / expected.sum()
        rows = self.tally.undecided.effective_rows[0]
        error = 0.5 * np.sqrt(1 / rows + 1 / self.evidence.trained_rows)
        return bool(-earlier.min() > earlier.max() and earlier.max() <= self.evidence.z * error)

    def _trained_shares(self) -> np.ndarray:
        amounts = self.histogram.weight if self.is_by_weight else self.histogram.rows
        return amounts / amounts.sum()

    def _number_bins(self, shares: np.ndarray) -> np.ndarray:
        """A bin for each code, which is no neighbour of the quantities next to it, and then their bands."""
        is_code = np.isin(self.histogram.value[:-1], codes_of(self.model, self.j))
        bins = is_code.cumsum() - 1
        bins[~is_code] = is_code.sum() + band_numbers(shares[~is_code])
        return bins

    def _commoner_codes(self) -> Iterator[str]:
        if self.norms is None:
            return
        for place, code in enumerate(codes_of(self.model, self.j)):
            flags, is_code = self.tally.codes[self.j], self.histogram.value == code
            if not (is_code.any() or self.column.special):  # training's share of it is not on record
                continue
            expected = float(self._trained_shares()[is_code].sum())
            if self.evidence.has_risen(flags, place, expected):
                yield (
                    f"holds the code {cell(self.column, code)} in {percent(min(flags.mean[place], 1.0))} "
                    f"of rows, against {percent(expected)} expected"
                )

    def _level_bins(self, shares: np.ndarray) -> tuple[np.ndarray, int]:
        """Rare levels are pooled by name: pooled by their training counts, they would seem to shift."""
        if len(shares) <= N_BANDS:
            return np.arange(len(shares)), 0
        is_common = shares >= max(OWN_BIN_SHARE, OWN_BIN_ROWS / self.evidence.trained_rows)
        n_pools = max(int(N_BANDS * shares[~is_common].sum()), 1)
        pool = np.array([zlib.crc32(ascii(level).encode()) % n_pools for level in self.column.levels])
        bins = np.where(is_common, n_pools + is_common.cumsum() - 1, pool)
        return bins, int(min(is_common.sum(), (~is_common).sum()))

    def _with_expected_unseen(self, shares: np.ndarray) -> np.ndarray:
        """What new rows add to the unseen levels comes equally off the known ones, as far as each has it."""
        assert self.norms is not None
        added = self.norms.unseen[self.j] - self.norms.cells.outside.mean[self.j]
        known = np.maximum(shares[:-2] - added / max(len(shares) - 2, 1), 0)
        return np.r_[known, shares[-2] + shares[:-2].sum() - known.sum(), shares[-1]]

    def _unseen_inflation(self) -> float:
        assert self.norms is not None
        expected, trained = self.norms.unseen[self.j], self.norms.cells.outside.mean[self.j]
        return 1 + UNSEEN_INFLATION * float(ratio(expected - trained, expected))

    def _blank(self) -> tuple[Rate, str | None]:
        expected = None if self.model.columns.had_missing[self.j] else 0.0
        if self.norms is not None:
            expected = float(self.norms.cells.blank.mean[self.j])
        return self._rate(self.tally.cells.blank, expected, "is blank")

    def _outside(self) -> tuple[Rate, str | None]:
        flags, rows, j = self.tally.cells.outside, self.evidence.trained_rows, self.j
        if self.column.kind != "category":
            trained = 0.0 if self.norms is None else float(self.norms.cells.outside.mean[j])
            # A new row is as likely to be the least or the greatest as any training row was.
            problem = f"is outside its training range of {self.model.ranges.span(j)}"
            if self.column.kind == "date":
                last = cell(self.column, np.floor(self.model.ranges.high[j]))
                problem = f"is before its training range of {self.model.ranges.span(j)}, or after {last},"
            return self._rate(flags, trained, problem, margin=2 / (rows + 1))
        problem = "has a level that was rare or absent in training"
        if self.norms is None:
            was_pooled = self.model.columns.high[j] >= len(self.column.levels)
            margin = len(self.column.levels) / (2 * rows)
            return self._rate(flags, None if was_pooled else 0.0, problem, margin=margin)
        return self._rate(flags, float(self.norms.unseen[j]), problem, rows=rows / self._unseen_inflation())

    def _rate(
        self,
        flags: Moments,
        expected: float | None,
        problem: str,
        *,
        margin: float = 0.0,
        rows: float | None = None,
    ) -> tuple[Rate, str | None]:
        rate = Rate(min(float(flags.mean[self.j]), 1.0), expected)
        allowed = margin + (UNKNOWN_SHARE if expected is None else expected)
        if not self.evidence.has_risen(flags, self.j, allowed, rows):
            return rate, None
        against = "" if expected is None else f", against {percent(expected)} expected"
        return rate, f"{problem} in {percent(rate.observed)} of rows{against}"

    def _units(self) -> str | None:
        if self.column.kind != "number":
            return None
        finding = self._off_median() if self.norms is None else self._rescaled() or self._no_longer_whole()
        return finding and f"{finding}; check its units"

    def _rescaled(self) -> str | None:
        """A test of the mean logarithm, which zeros and long tails do not blunt."""
        assert self.norms is not None
        new, old, j = self.tally.cells.log_size, self.norms.cells.log_size, self.j
        n_new, n_old, change = new.effective_rows[j], old.effective_rows[j], new.mean[j] - old.mean[j]
        if not (n_new and n_old) or abs(change) < np.log(MATERIAL_FACTOR):
            return None
        # Two imagined rows of variance 1 keep a few equal training values from passing for certainty.
        trained = (n_old * max(old.variance[j], old.row_variance[j]) + 2) / (n_old + 2)
        error = np.sqrt(max(trained, new.row_variance[j]) * (1 / n_new + 1 / n_old))
        margin = -stdtrit(n_old + 1, self.evidence.chance / 2) * error
        # Few values can all come from a long tail (Cornish and Fisher), but hardly from well beyond its end.
        sizes = np.abs(self.histogram.value[:-1])
        reach = np.max(np.sign(change) * (np.log(sizes[sizes > 0]) - old.mean[j]), initial=0)
        skewed = margin + reach * (self.evidence.z**2 - 1) / (12 * min(n_new, n_old))
        if abs(change) <= max(margin, min(skewed, reach + np.log(2))):
            return None
        factor = np.exp(np.clip(change, -700, 700))
        return f"has values that are typically {rough(factor, 2)} times those of training"

    def _no_longer_whole(self) -> str | None:
        assert self.norms is not None
        new, old, j = self.tally.cells.fractional, self.norms.cells.fractional, self.j
        if old.mean[j] or new.mean[j] < 0.5 or not self.evidence.has_risen(new, j, 0, old.effective_rows[j]):
            return None
        return "has mostly fractions, where training had whole numbers"

    def _off_median(self) -> str | None:
        """Without a histogram, it is still known that at most half of training lay on each side."""
        sides, j = self.tally.sides, self.j
        if not (rows := sides.effective_rows[j]):
            return None
        share = (sides.variance[j] + sides.mean[j] ** 2 + abs(sides.mean[j])) / 2
        error = 0.5 * np.sqrt(1 / rows + 1 / self.evidence.trained_rows)
        if share - 0.5 < max(0.25, self.evidence.z * error):
            return None
        side = "above" if sides.mean[j] > 0 else "below"
        return f"is {side} its training median in {percent(round(float(share), 9))} of rows"
