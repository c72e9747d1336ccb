"""A pretrained encoder beside the BiGRU: two experts, each with its own rows of W."""

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float

from casejax.model.case import LanguageModel
from casejax.model.layers import HiddenLayer


class TwoExperts(HiddenLayer):
    """A readout for all but the pretrained encoder, whose state comes last in h and goes straight to W.

    W is linear, so the logits are the two experts' weighted mean.
    """

    pretrained_share: float = struct.field(pytree_node=False, kw_only=True)

    def __call__(self, x: Float[Array, "Q D"]) -> Float[Array, "Q outputs"]:
        others, pretrained = jnp.split(x, [len(self.weight)], axis=-1)
        share = self.pretrained_share
        return jnp.concatenate([(1 - share) * super().__call__(others), share * pretrained], axis=-1)


def experts(params: LanguageModel) -> list[LanguageModel]:
    """The models that each have a loss of their own. Under one joint loss the quicker learner starves the other."""
    if not isinstance(params.readout, TwoExperts):
        return [params]
    return [params.replace(readout=params.readout.replace(pretrained_share=share)) for share in (0.0, 1.0)]
