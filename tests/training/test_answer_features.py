import jax
import numpy as np
import optax

from casejax.model.case import LanguageModel
from casejax.model.layers import Dense, Identity, matmul
from casejax.training.answer_features import with_answer_features


def test_it_trains_as_a_reparametrised_output_layer_would():
    random = np.random.default_rng(0)
    words, weight, target = (random.normal(size=shape).astype(np.float32) for shape in ((6, 2), (4, 5), (4, 5)))
    rows = random.integers(6, size=(5, 3))
    features = 0.1 * (words[rows] - words[rows].mean(0)).reshape(5, -1).T
    schedule = optax.constant_schedule(0.1)

    def trained(params, optimizer, weight_of):
        @jax.jit
        def step(params, state):
            gradients = jax.grad(lambda params: ((weight_of(params) - target) ** 2).sum())(params)
            with jax.numpy_dtype_promotion("standard"):
                updates, state = optimizer.update(gradients, state)
            return optax.apply_updates(params, updates), state

        state = optimizer.init(params)
        for _ in range(3):
            params, state = step(params, state)
        return weight_of(params)

    model = LanguageModel(None, words, {}, Identity(), Dense(weight, np.zeros(5, np.float32)))
    adam = optax.adam(schedule)
    found = trained(model, with_answer_features(adam, schedule, rows, matmul), lambda params: params.output.weight)
    plain = trained((weight, np.zeros((4, 6), np.float32)), adam, lambda pair: pair[0] + pair[1] @ features)
    np.testing.assert_allclose(found, plain, atol=1e-5)
    assert abs(found - trained(weight, adam, lambda weight: weight)).max() > 0.01
