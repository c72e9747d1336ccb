import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from casejax import bidirectional_scan, gru_cell, gru_scan, init_gru, state_at_blank
from casejax.training.gradients import for_training
from tests import reference

T, R, E, H = 6, 3, 4, 5
FORWARD, BACKWARD = (reference.shaken(init_gru(jax.random.key(seed), E, H), seed) for seed in (0, 1))
INPUTS, COTANGENT = (np.random.default_rng(0).normal(size=(T, R, n)).astype(np.float32) for n in (E, H))
SEGMENTS = np.array([[0, 0, 0, 0, 0, 0], [0, 0, 1, 1, 1, 2], [0, 1, 2, 2, 3, 3]]).T


def close(ours, theirs, tolerance=2e-5):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=tolerance, rtol=tolerance), ours, theirs)


def as_flax(gru):
    (u, b), (w, c) = ([jnp.split(x, 3, -1) for x in (layer.weight, layer.bias)] for layer in (gru.input, gru.hidden))
    inputs = {f"i{gate}": {"kernel": u[i], "bias": b[i] + c[i] * float(gate != "n")} for i, gate in enumerate("rzn")}
    return inputs | {"hr": {"kernel": w[0]}, "hz": {"kernel": w[1]}, "hn": {"kernel": w[2], "bias": c[2]}}


def test_the_cell_and_its_gradient_match_flax_and_numpy():
    def theirs(gru, h, x):
        return nn.GRUCell(H).apply({"params": as_flax(gru)}, h, x)[0]

    arguments = FORWARD, COTANGENT[0], INPUTS[0]
    close(gru_cell(*arguments), theirs(*arguments))
    close(gru_cell(*arguments), reference.cell(*reference.doubles(arguments)))
    close(*(jax.vjp(cell, *arguments)[1](COTANGENT[1]) for cell in (gru_cell, theirs)))


def test_the_scan_and_its_gradient_match_flax():
    def theirs(forward, backward, inputs):
        def sweep(gru, **way):
            return nn.RNN(nn.GRUCell(H), time_major=True, **way).apply({"params": {"cell": as_flax(gru)}}, inputs)

        return sweep(forward), sweep(backward, reverse=True, keep_order=True)

    (ours, our_vjp), (flax, flax_vjp) = (jax.vjp(f, FORWARD, BACKWARD, INPUTS) for f in (bidirectional_scan, theirs))
    close(ours, flax)
    close(our_vjp((COTANGENT, -COTANGENT)), flax_vjp((COTANGENT, -COTANGENT)))


def in_numpy(forward, backward, inputs):
    states = np.zeros((2, T, R, H))
    for t, r in np.ndindex(T, R):
        inside = (SEGMENTS[:, r] == SEGMENTS[t, r]).nonzero()[0]
        states[0, t, r] = reference.last_state(forward, inputs[inside[inside <= t], r])
        states[1, t, r] = reference.last_state(backward, inputs[inside[inside >= t][::-1], r])
    return states


@pytest.mark.parametrize(
    "form", [lambda grus: grus, lambda grus: for_training(grus, "float32")], ids=["plain", "training"]
)
def test_a_packed_scan_and_its_gradient_match_float64(form, optimised):
    arguments = FORWARD, BACKWARD, INPUTS
    states, vjp = jax.vjp(jax.jit(lambda *a: jnp.stack(bidirectional_scan(*form(a), SEGMENTS))), *arguments)
    close(states, in_numpy(*reference.doubles(arguments)))
    leaves, structure = jax.tree.flatten(reference.doubles(arguments))
    for place, gradient in enumerate(jax.tree.leaves(vjp(jnp.stack([COTANGENT] * 2)))):
        step = 1e-6 * np.random.default_rng(place).normal(size=gradient.shape)
        up, down = ([leaf + sign * step if i == place else leaf for i, leaf in enumerate(leaves)] for sign in (1, -1))
        change = (in_numpy(*structure.unflatten(up)) - in_numpy(*structure.unflatten(down))) * COTANGENT
        assert (gradient * step).sum() == pytest.approx(change.sum() / 2, rel=1e-3)


@pytest.mark.parametrize("questions", [3, 140])
def test_the_state_at_a_blank_reads_each_side_up_to_its_padding(questions):
    random, words = np.random.default_rng(0), INPUTS.reshape(-1, E)
    sides = random.integers(1, len(words), (questions, 2, 9)) * (
        np.arange(9) < random.integers(0, 10, (questions, 2, 1))
    )
    grus = reference.doubles((FORWARD, BACKWARD))
    expected = [
        np.concatenate(
            [reference.last_state(gru, words[side[side > 0][::-1]]) for gru, side in zip(grus, both, strict=True)]
        )
        for both in sides
    ]
    close(state_at_blank(FORWARD, BACKWARD, words, sides), np.array(expected))


def test_many_questions_have_the_gradient_of_their_halves():
    """Past one block they take another path."""
    random, words = np.random.default_rng(0), INPUTS.reshape(-1, E)
    sides = random.integers(1, len(words), (140, 2, 4)) * (np.arange(4) < random.integers(0, 5, (140, 2, 1)))
    gradient = jax.jit(jax.grad(lambda gru, sides: state_at_blank(gru, BACKWARD, words, sides).mean(0).sum()))
    halves = jax.tree.map(lambda a, b: (a + b) / 2, gradient(FORWARD, sides[:70]), gradient(FORWARD, sides[70:]))
    close(gradient(FORWARD, sides), halves)


def test_bfloat16_stays_close_to_float32():
    def gradient(precision):
        return jax.grad(lambda gru: (gru_scan(for_training(gru, precision), INPUTS, SEGMENTS == 2) * COTANGENT).sum())(
            FORWARD
        )

    close(gradient("bfloat16"), gradient("float32"), 0.05)


def test_an_accelerator_scans_both_directions_in_one_loop_to_the_same_states(as_accelerator):
    as_accelerator()
    close(np.stack(bidirectional_scan(FORWARD, BACKWARD, INPUTS, SEGMENTS)), in_numpy(FORWARD, BACKWARD, INPUTS))
