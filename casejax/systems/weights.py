"""From a system's parts to its weights."""

import dataclasses
import functools
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp

from casejax.config import ModelConfig
from casejax.data.counts import Counts
from casejax.data.tables import TableIndex
from casejax.data.vocabulary import Vocabulary
from casejax.encoders.base import WORD_SCALE, Collator, Encoder
from casejax.model.case import Case, CountsOnly, LanguageModel, Prior, cooccurrence_log_prior
from casejax.model.gated import Constants, Gated, init_gates
from casejax.model.kinds import Kind
from casejax.model.layers import Dense, HiddenLayer, Identity, init_dense
from casejax.model.params import HostScores, Network, Params
from casejax.model.sparse import Channel
from casejax.pretrained.experts import TwoExperts
from casejax.systems import PRETRAINED, system_of


@dataclasses.dataclass(frozen=True)
class Blueprint:
    """All that decides the class and the shapes of a model's weights."""

    model: ModelConfig
    vocabulary: Vocabulary
    collators: Mapping[str, Collator]
    channels: tuple[Channel, ...]
    constants: Constants
    custom_prior: Prior | None = None

    @property
    def encoders(self) -> dict[str, Encoder]:
        return {name: collator for name, collator in self.collators.items() if isinstance(collator, Encoder)}

    @property
    def has_gates(self) -> bool:
        return system_of(self.model).is_gated and bool(self.channels)

    @property
    def is_reader(self) -> bool:
        """Whether it picks its answer from documents, and so has no W and learns from questions alone."""
        return any(encoder.gives_logits for encoder in self.encoders.values())

    def index_tables(self, counts: Mapping[str, Counts]) -> TableIndex:
        constants = self.constants if self.has_gates else None
        return TableIndex(self.channels, counts, len(self.vocabulary.answers), constants)

    def shapes(self) -> Params:
        return jax.eval_shape(self.init)

    def init(self, seed: int = 0) -> Params:
        """Random weights."""
        log_temperature = jnp.zeros((len(Kind), 2), jnp.float32)
        prior = self.custom_prior or _paper_prior(self.model.prior_floor)
        if not (self.encoders or self.has_gates):
            return CountsOnly(log_temperature, prior) if self.channels else HostScores(log_temperature)

        words_key, layers_key, *keys = jax.random.split(jax.random.key(seed), 2 + len(self.encoders))
        networks = OrderedDict(
            (name, encoder.init(key)) for (name, encoder), key in zip(self.encoders.items(), keys, strict=True)
        )
        shared: Any = log_temperature, self._init_words(words_key), networks, *self._init_layers(layers_key, networks)
        if self.has_gates:
            gates = init_gates(sum(each.size for each in networks.values()), [each.name for each in self.channels])
            kind_bias = jnp.zeros((len(Kind), len(self.vocabulary.answers)), jnp.float32)
            return Gated(*shared, kind_bias=kind_bias, gates=gates, constants=self.constants)  # type: ignore[misc]
        return Case(*shared, prior=prior) if self.channels else LanguageModel(*shared)  # type: ignore[misc]

    def _init_words(self, key: jax.Array) -> jax.Array:
        if not any("word_size" in encoder.settings for encoder in self.encoders.values()):
            return jnp.zeros((0, 0), jnp.float32)
        return WORD_SCALE * jax.random.normal(key, (self.vocabulary.stored.vectors, self.model.word_size), jnp.float32)

    def _init_layers(
        self, key: jax.Array, networks: Mapping[str, Network]
    ) -> tuple[Dense | Identity, Dense | Identity]:
        """The readout and the output layer."""
        if self.is_reader:
            return Identity(), Identity()
        readout_key, output_key = jax.random.split(key)
        pretrained_size = networks[PRETRAINED].size if PRETRAINED in networks else 0
        size = sum(network.size for network in networks.values()) - pretrained_size
        readout: Dense | Identity = Identity()
        if self.model.readout and size:
            layer = init_dense(readout_key, size, self.model.readout)
            readout, size = HiddenLayer(layer.weight, layer.bias), self.model.readout
            if pretrained_size:
                readout = TwoExperts(layer.weight, layer.bias, pretrained_share=self.constants.pretrained_share)
        return readout, init_dense(output_key, size + pretrained_size, len(self.vocabulary.answers), gain=0.3)


@functools.cache
def _paper_prior(floor: float) -> Prior:
    """One object for each floor, so that models with the same floor share compiled programs."""
    return functools.partial(cooccurrence_log_prior, floor=floor)
