"""What each pack of the default ensemble is, and how long it trains."""

import math
from dataclasses import dataclass, replace

from nidt.losses import Loss
from nidt.model.network import Encoding
from nidt.networks import MLP, Activation, Ensemble

# Tables that get fine detail. In smaller ones validation rows cannot tell detail from noise, and in
# larger ones training has too few steps to learn it.
DETAILED_ROWS = range(2_000, 10_000)
MOST_STEPS = 4_000


@dataclass(frozen=True)
class Recipe:
    """One pack. Its members differ in their dropout, their weight decay and their first weights."""

    encoding: Encoding
    activation: Activation
    widths: tuple[int, ...]
    dropout: tuple[float, ...]
    decay: tuple[float, ...]
    steps: int
    batch: int
    checks: int = 16  # how often the validation loss is measured
    patience: int = 5  # checks without a better loss in any member
    rate: float = 0.02
    whiten: float = 0.0  # the ridge under which numbers are decorrelated; 0 leaves them alone
    focus: bool = False  # scale each column by its relevance, which spares wide tables much noise
    keep_last: bool = False  # its last member trains to the end: an overfitted one adds detail to a mix
    tuned: bool = True  # warm-up and decay, rates by layer width, averaged weights


def recipes(declared: Ensemble | MLP, n_rows: int, loss: Loss) -> list[Recipe]:
    if isinstance(declared, MLP):
        batch = min(declared.batch_size, n_rows)
        return [
            Recipe(
                "plain",
                declared.activation,
                (declared.width,) * declared.layers + (declared.embedding_size,),
                dropout=(declared.dropout,),
                decay=(0.0,),
                steps=declared.max_epochs * math.ceil(n_rows / batch),
                batch=batch,
                checks=declared.max_epochs,
                patience=declared.patience,
                rate=declared.learning_rate,
                tuned=False,
            )
        ]
    batch = min(128 if n_rows < 20_000 else 256 if n_rows < 200_000 else 512, n_rows)
    steps = max(math.ceil(declared.effort * min(10 * math.sqrt(n_rows), MOST_STEPS)), 16)
    # Scores on a log scale need gentler steps, above all on few rows.
    gentle = 1.0 if loss.link in ("identity", "sqrt") else 0.4 * min(math.sqrt(n_rows / 3000), 1)
    packs = [
        Recipe("ramps", "relu", (64, 64), (0.15, 0.05), (0.02, 0.005), steps, batch, focus=True),
        Recipe(
            "waves",
            "relu",
            (128, 64),
            (0.1, 0.05),
            (0.01, 0.005),
            steps,
            batch,
            focus=True,
            rate=0.012,
            keep_last=n_rows in DETAILED_ROWS,
        ),
        Recipe("plain", "silu", (64, 64, 64), (0.0, 0.1), (0.02, 0.05), steps, batch, whiten=0.05),
    ]
    return [replace(pack, rate=gentle * pack.rate) for pack in packs]
