"""A pretrained encoder beside transformers, on the same word pieces: `python -m benchmarks.pretrained RUN`.

Both answer in float32. casejax is timed from strings to answers, with every other encoder and channel of the run.
transformers is given ready batches, sorted by their length in pieces, and scores only the run's answers at the mask.
"""

import argparse
from pathlib import Path

from casejax.cli.process import tune_process

tune_process()

import torch
import transformers

import casejax
from benchmarks.peers import DEVICE
from benchmarks.timing import Work, answering, rates, some
from casejax.cli.printing import print_table
from casejax.pretrained.hub import name_and_revision
from casejax.pretrained.segments import Segment
from casejax.run.folder import RunFolder

SINGLES = 50


class Peer(torch.nn.Module):
    def __init__(self, encoder: str, answers: int) -> None:
        super().__init__()
        name, revision = (encoder, None) if Path(encoder).is_dir() else name_and_revision(encoder)
        self.encoder = transformers.AutoModel.from_pretrained(name, revision=revision, dtype=torch.float32)
        self.output = torch.nn.Linear(self.encoder.config.hidden_size, answers)
        self.to(DEVICE).eval()

    def answering(self, segments: list[Segment], batch_size: int) -> Work:
        segments, batches = sorted(segments, key=lambda segment: len(segment.ids)), []
        for start in range(0, len(segments), batch_size):
            ids, masks = zip(*segments[start : start + batch_size], strict=True)
            padded = torch.nn.utils.rnn.pad_sequence([*map(torch.tensor, ids)], batch_first=True, padding_value=-1)
            batches.append([x.to(DEVICE) for x in (padded.clamp(min=0), padded >= 0, torch.tensor(masks)[:, 0])])

        @torch.inference_mode()
        def work() -> int:
            for ids, present, blanks in batches:
                states = self.encoder(ids, attention_mask=present).last_hidden_state[torch.arange(len(ids)), blanks]
                self.output(states).softmax(-1).topk(min(5, self.output.out_features)).indices.tolist()
            return len(segments)

        return work


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=RunFolder)
    parser.add_argument("--questions", type=int, default=512)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--batch-size", type=int, default=32, help="for transformers")
    arguments = parser.parse_args()
    model, splits = casejax.load(arguments.run.path), arguments.run.questions()
    if "pretrained" not in model.collators:
        parser.error(f"{arguments.run.path} has no pretrained encoder")
    questions = (splits["dev"] or splits["dev-posts"])[: arguments.questions]
    peer = Peer(arguments.run.description().config.model.encoder, len(model.answers))
    segments = model.collators["pretrained"].pieces.segmenter.one_each(model.context_of(questions))
    works = dict(zip(("bulk", "one question"), answering(model, questions, some(questions, SINGLES)), strict=True))
    theirs = {
        "bulk": peer.answering(segments, arguments.batch_size),
        "one question": peer.answering(some(segments, SINGLES), 1),
    }
    rate = rates(works | {f"their {name}": work for name, work in theirs.items()}, arguments.rounds)
    pairs = {name: (rate[name], rate[f"their {name}"]) for name in works}
    rows = [(name, f"{ours:,.1f}", f"{peers:,.1f}", f"{ours / peers:.2f}") for name, (ours, peers) in pairs.items()]
    print_table(("questions a second", "casejax", "transformers", "ratio"), rows)


if __name__ == "__main__":
    main()
