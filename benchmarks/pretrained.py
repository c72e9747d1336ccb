"""`fill_many` with a pretrained encoder, beside transformers' forward pass on the same questions.

    python benchmarks/pretrained.py RUN [--questions 1024]

Both run in float32 on the same word pieces. casejax is timed from strings to answers, with every other encoder and
channel of the run. transformers is given ready batches, sorted by their length in pieces, and scores only the
run's answers at the mask.
"""

import argparse
import time
from collections.abc import Callable

from casejax.cli.process import tune_process


def transformers_pass(encoder: str, segments: list, answers: int, batch_size: int) -> Callable[[], object]:
    import jax
    import torch
    import transformers

    device = "cuda" if jax.default_backend() == "gpu" else "cpu"
    model = transformers.AutoModel.from_pretrained(encoder, dtype=torch.float32).to(device).eval()
    output = torch.nn.Linear(model.config.hidden_size, answers, device=device)
    segments = sorted(segments, key=lambda segment: len(segment.ids))
    batches = []
    for start in range(0, len(segments), batch_size):
        ids, blanks = zip(*segments[start : start + batch_size], strict=True)
        padded = torch.nn.utils.rnn.pad_sequence([*map(torch.tensor, ids)], batch_first=True, padding_value=-1)
        batches.append([x.to(device) for x in (padded.clamp(min=0), padded >= 0, torch.tensor(blanks))])

    @torch.inference_mode()
    def run() -> None:
        for ids, present, blanks in batches:
            states = model(ids, attention_mask=present).last_hidden_state[torch.arange(len(ids)), blanks]
            output(states).softmax(-1).topk(min(5, answers)).indices.tolist()

    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run")
    parser.add_argument("--questions", type=int, default=1024)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--batch-size", type=int, default=32, help="for transformers")
    options = parser.parse_args()
    tune_process()
    import casejax
    from casejax.pretrained.feed import PieceFeed
    from casejax.run.folder import RunFolder

    model, run = casejax.load(options.run), RunFolder(options.run)
    if not isinstance(feed := model.feeds.get("pretrained"), PieceFeed):
        parser.error(f"{options.run} has no pretrained encoder")
    splits = run.questions()
    questions = (splits["dev"] or splits["dev-posts"])[: options.questions]
    texts, tags = [question.text for question in questions], [question.tags for question in questions]
    encoder, segments = run.description().config.model.encoder, feed.segments(model.context_of(questions))
    passes = {
        "casejax": lambda: list(model.fill_many(texts, tags)),
        "transformers": transformers_pass(encoder, segments, len(model.answers), options.batch_size),
    }
    # They take turns, so that a change in the machine's load falls on both. The first round compiles.
    rates = dict.fromkeys(passes, 0.0)
    for _ in range(1 + options.repeats):
        for name, work in passes.items():
            began = time.perf_counter()
            work()
            rates[name] = max(rates[name], len(questions) / (time.perf_counter() - began))
    for name, rate in rates.items():
        print(f"{name:14}{rate:8.1f} questions a second")
    print(f"{'ratio':14}{rates['casejax'] / rates['transformers']:8.2f}")


if __name__ == "__main__":
    main()
