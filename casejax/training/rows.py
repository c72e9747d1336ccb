"""An optimiser for tables of vectors that touches only the rows in a batch."""

import jax
from jaxtyping import Array, Float, Int


def row_adagrad(
    table: Float[Array, "V E"], sums: Float[Array, " V"], rows: Int[Array, "..."], gradients: Array, rate: Array | float
) -> tuple[Float[Array, "V E"], Float[Array, " V"]]:
    """Adagrad with one sum of squares for each row. `gradients` has a vector for each of `rows`, which may repeat."""
    rows, gradients = rows.ravel(), gradients.reshape(rows.size, -1)
    sums = sums.at[rows].add((gradients**2).mean(-1), mode="promise_in_bounds")
    steps = -rate * jax.lax.rsqrt(sums[rows] + 1e-12)
    return table.at[rows].add(steps[:, None] * gradients, mode="promise_in_bounds"), sums
