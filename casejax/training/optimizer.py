"""The optimiser: Adam in groups with their own rates, and Adagrad for the word vectors in a batch."""

from collections.abc import Mapping
from typing import Any

import jax
import optax
from jaxtyping import Array, Float, Int

from casejax.encoders.base import Encoder
from casejax.model.case import LanguageModel

_GATE_MULTIPLIER = 10.0
"""A gate must change by about 1, which would take Adam too many steps at the rate of the other weights."""
_WARM_UP_SHARE = 0.03


def linear_schedule(rate: float, steps: int) -> optax.Schedule:
    """A short warm-up, then a line to zero."""
    warm_up = max(round(_WARM_UP_SHARE * steps), 1)
    peak = rate * (1 - (warm_up - 1) / steps)
    rising = optax.linear_schedule(rate / warm_up, peak, warm_up - 1)
    return optax.join_schedules([rising, optax.linear_schedule(peak, 0, steps - warm_up + 1)], [warm_up - 1])


def halving_schedule(rate: float, steps_per_epoch: int) -> optax.Schedule:
    return optax.exponential_decay(rate, steps_per_epoch, 0.5, staircase=True)


def rate_multipliers(params: LanguageModel, encoders: Mapping[str, Encoder], adam_on_words: bool) -> Any:
    """For each weight, its learning rate as a multiple of the schedule's. Zero freezes it."""

    def multiplier(path: tuple, weight: Array) -> float:
        match jax.tree_util.keystr(path, simple=True, separator="/").split("/"):
            case ["encoders", name, field, *_]:
                return 0.0 if field in encoders[name].frozen else encoders[name].rate_multiplier
            case ["gates", *_]:
                return _GATE_MULTIPLIER
            case ["words"]:
                return float(adam_on_words)
            case ["log_temperature"]:
                return 0.0
        return 1.0

    return jax.tree.map_with_path(multiplier, params)


def grouped_adam(schedule: optax.Schedule, multipliers: Any) -> optax.GradientTransformation:
    def group(multiplier: float) -> optax.GradientTransformation:
        return optax.adam(lambda step: multiplier * schedule(step)) if multiplier else optax.set_to_zero()

    groups = {str(multiplier): group(multiplier) for multiplier in sorted(set(jax.tree.leaves(multipliers)))}
    return optax.partition(groups, jax.tree.map(str, multipliers))


def row_adagrad(
    vectors: Float[Array, "V E"], sums: Float[Array, " V"], rows: Int[Array, "..."], gradients: Array, rate: Any
) -> tuple[Float[Array, "V E"], Float[Array, " V"]]:
    """Adagrad with one sum of squares for each row. `gradients` has a vector for each of `rows`, which may repeat.

    optax would visit every row of the table. This touches only those in the batch.
    """
    rows, gradients = rows.ravel(), gradients.reshape(rows.size, -1)
    sums = sums.at[rows].add((gradients**2).mean(-1), mode="promise_in_bounds")
    steps = -rate * jax.lax.rsqrt(sums[rows] + 1e-12)
    return vectors.at[rows].add(steps[:, None] * gradients, mode="promise_in_bounds"), sums
