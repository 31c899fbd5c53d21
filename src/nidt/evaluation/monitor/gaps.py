"""The gaps between groups' means in a tally. Only a GroupGap has a limit, so only it can raise an alert."""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri

from nidt.constraints import GroupGap
from nidt.evaluation.certify.means import FEWEST_ROWS
from nidt.evaluation.monitor.evidence import Evidence
from nidt.evaluation.monitor.results import Gap, Group
from nidt.evaluation.monitor.tally import GroupSums, Tally
from nidt.evaluation.segments import require_few_groups
from nidt.losses import ClassLoss
from nidt.model.fitted import Model
from nidt.wording import rough

MATERIAL_EXCESS = 0.05  # over the limit, in standard deviations of what is averaged


def gaps_of(model: Model, tally: Tally, evidence: Evidence, *, can_alert: bool) -> Iterator[Gap]:
    loss = model.loss
    for key, by_group in tally.groups.items():
        groups = [by_group[each] for each in sorted(by_group)]
        if isinstance(key, str):
            require_few_groups(key, len(groups) or 1, "sensitive")
        if not groups:
            continue
        center, unit = model.outcome_scale
        means = center + unit * np.array([each.moments.mean for each in groups])
        if isinstance(key, GroupGap):
            alerts: tuple[str, ...] = ()
            if can_alert and _exceeds(groups, key.at_most / unit, tally, evidence):
                alerts = (f"The groups of {key} differ by {rough(float(np.ptp(means)))}.",)
            measure = key.on if key.among == "all" else f"{key.on} among positives"
            yield _gap(", ".join(key.columns), measure, groups, means[:, 0], key.at_most, alerts)
        elif isinstance(loss, ClassLoss) and not loss.is_binary:
            widest = int(np.ptp(means, axis=0).argmax())
            yield _gap(key, f"probabilities of {loss.classes[widest]}", groups, means[:, widest])
        else:
            for measure, each in zip(("predictions", "decisions"), means.T, strict=False):
                yield _gap(key, measure, groups, each)


def _gap(
    name: str,
    measure: str,
    groups: list[GroupSums],
    means: np.ndarray,
    limit: float | None = None,
    alerts: tuple[str, ...] = (),
) -> Gap:
    listed = (Group(each.name, each.rows, float(mean)) for each, mean in zip(groups, means, strict=True))
    return Gap(name, measure, float(np.ptp(means)), limit, tuple(listed), alerts)


def _exceeds(groups: list[GroupSums], limit: float, tally: Tally, evidence: Evidence) -> bool:
    """The limit was met on the training rows, whose own means were off by chance too."""
    large = [each.moments for each in groups if each.moments.effective_rows[0] >= FEWEST_ROWS]
    if len(large) < 2:
        return False
    pooled = sum(large[1:], large[0])
    means, rows, variances = np.transpose(
        [(m.mean[0], m.effective_rows[0], m.row_variance[0]) for m in large]
    )
    trained_rows = rows * evidence.trained_rows / tally.predictions.effective_rows[0]
    noise = np.maximum(variances, pooled.variance) * (1 / rows + 1 / trained_rows)
    z = -ndtri(evidence.chance / (len(large) * (len(large) - 1)))
    margin = np.maximum(z * np.sqrt(noise[:, None] + noise), MATERIAL_EXCESS * np.sqrt(pooled.variance))
    return bool((means[:, None] - means > limit + margin + 1e-9).any())
