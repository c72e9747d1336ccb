"""CASE-CC in PyTorch: `nn.GRU`, fused Adam, and batches of one exact length, so that there is no padding.

The peers get some work for free. Their training batches are built and put on the device before the clock starts, their
prior is a dense table there, and they use casejax's tokenizer.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse
import torch
from torch import nn

from casejax.data.arrays import ragged_range
from casejax.data.clozes import to_clozes, tokenize_question
from casejax.data.prepared import Prepared
from casejax.model.case import DEFAULT_FLOOR
from casejax.sources.records import Question

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Batch(NamedTuple):
    tokens: torch.Tensor
    """[length, sentences]."""
    sentences: torch.Tensor
    places: torch.Tensor
    tags: torch.Tensor


class Peer(nn.Module):
    def __init__(self, prepared: Prepared, word_size: int, units: int) -> None:
        super().__init__()
        self.prepared, self.vocabulary = prepared, prepared.vocabulary
        self.words = nn.Embedding(self.vocabulary.stored.vectors, word_size)
        self.gru = nn.GRU(word_size, units, bidirectional=True)
        self.output = nn.Linear(2 * units, len(self.vocabulary.answers))
        (counts,) = prepared.counts(["posts.context"]).values()
        shape = len(counts.keys), len(self.vocabulary.answers)
        table = torch.from_numpy(
            scipy.sparse.csr_array((counts.counts, counts.answers.items, counts.answers.starts), shape).toarray()
        )
        self.shares = table.div_(table.sum(1, keepdim=True).clamp(min=1)).to(DEVICE)
        self.row_of = np.zeros(len(self.vocabulary.words) + 1, np.int64)
        self.row_of[counts.keys] = np.arange(len(counts.keys))
        self.to(DEVICE)
        self.optimizer = torch.optim.Adam(self.parameters(), 1e-3, fused=True)

    def forward(self, batch: Batch, autocast: bool) -> torch.Tensor:
        with torch.autocast(DEVICE, torch.bfloat16, enabled=autocast):
            states = nn.functional.pad(self.gru(self.words(batch.tokens))[0], (0, 0, 0, 0, 1, 1))
            forward, backward = states.chunk(2, -1)
            h = torch.cat([forward[batch.places, batch.sentences], backward[batch.places + 2, batch.sentences]], -1)
            logits = self.output(h)
        prior = nn.functional.embedding_bag(batch.tags, self.shares, mode="mean", padding_idx=0)
        return prior.add_(DEFAULT_FLOOR).log_().add_(logits)

    def _batch(self, tokens: np.ndarray, sentences: np.ndarray, places: np.ndarray, tags: np.ndarray) -> Batch:
        arrays = self.vocabulary.vector_rows(tokens), sentences, places, self.row_of.take(tags, mode="clip")
        return Batch(*(torch.from_numpy(array.astype(np.int64)).to(DEVICE) for array in arrays))

    def training_batches(self, size: int, count: int, shared: bool) -> Iterator[tuple[Batch, torch.Tensor]]:
        """Batches whose lengths are spread as the corpus's are. If `shared`, a sentence's blanks share one sweep."""
        clozes, keys = self.prepared.clozes, self.prepared.keys(["context"])["context"]
        lengths = (clozes.before + clozes.after + 1)[: self.prepared.size("posts")]
        for length in np.quantile(lengths, (np.arange(count) + 0.5) / count, method="nearest"):
            alike = (lengths == length).nonzero()[0]
            chosen = alike.take(np.random.randint(len(alike)) + np.arange(size), mode="wrap")
            starts, sentences = clozes.blanks[chosen] - clozes.before[chosen], np.arange(size)
            if shared:
                is_new = np.diff(starts, prepend=-1) != 0
                starts, sentences = starts[is_new], is_new.cumsum() - 1
            tokens = clozes.tokens[starts + np.arange(length)[:, None]]
            answers = torch.from_numpy(self.vocabulary.answer_of[clozes.tokens[clozes.blanks[chosen]]]).long()
            yield self._batch(tokens, sentences, clozes.before[chosen], keys[chosen]), answers.to(DEVICE)

    def train_on(self, batches: Sequence[tuple[Batch, torch.Tensor]], autocast: bool) -> int:
        for batch, answers in batches:
            loss = nn.functional.cross_entropy(self(batch, autocast), answers)
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
        loss.item()
        return sum(len(answers) for _, answers in batches)

    @torch.inference_mode()
    def fill(self, questions: Sequence[Question], autocast: bool) -> list[list[tuple[str, float]]]:
        tokenized = (tokenize_question(question, self.vocabulary.lexicon) for question in questions)
        clozes = to_clozes(tokenized, self.vocabulary, [1])[0]
        lengths = clozes.before + clozes.after + 1
        order = lengths.argsort()
        opens = ragged_range(np.bincount(lengths))[1] % (512 if DEVICE == "cpu" else 8192) == 0
        found = []
        for chosen in np.split(order, opens.nonzero()[0][1:]):
            tokens = clozes.tokens[
                clozes.blanks[chosen] - clozes.before[chosen] + np.arange(lengths[chosen[0]])[:, None]
            ]
            batch = self._batch(tokens, np.arange(len(chosen)), clozes.before[chosen], clozes.tags[chosen])
            found.append(self(batch, autocast).softmax(-1).topk(5))
        back = order.argsort()
        probabilities, places = (torch.cat(parts).cpu().numpy()[back].tolist() for parts in zip(*found, strict=True))
        name = self.vocabulary.answers.__getitem__
        return [list(zip(map(name, row), ps, strict=True)) for row, ps in zip(places, probabilities, strict=True)]
