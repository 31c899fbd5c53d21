"""Rounding a page's amounts, so that the stored numbers are the printed ones."""

import numpy as np

from nidt.losses import Loss
from nidt.training.page.axes import round_to

# Amounts are rounded to this share of the outcomes' noise, but within these shares of their spread.
ROUNDING, FINEST, COARSEST = 0.03, 1e-9, 0.0101


def step_for(noise: float, scale: float) -> float:
    """`noise` is what one number gains by chance, in standardised units."""
    return float(np.clip(ROUNDING * np.sqrt(noise), FINEST, COARSEST) * scale)


def rounded_amounts(loss: Loss, amounts: np.ndarray, step: float) -> np.ndarray:
    """Under a log link it is the factors that are printed, and so rounded."""
    if not step:
        return amounts
    if loss.link != "log":
        return round_to(amounts, step)
    factors = np.exp(amounts.clip(-600, 600))
    return np.log(round_to(factors, min(3 * step, 0.01) * 10 ** np.floor(np.log10(factors)) * 1.001))
