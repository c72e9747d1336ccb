"""Each command and public function, on small and large inputs: `python -m benchmarks.interfaces RUN FOLDER`."""

import argparse
import csv
import itertools
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from casejax.cli.process import tune_process

tune_process()

import casejax
from benchmarks.timing import training, untrained
from casejax.config import merge, read_settings
from casejax.inference.predictor import Predictor
from casejax.run.folder import RunFolder
from casejax.sources.records import Question
from casejax.training.stages import FINETUNE

_ROWS = 200_000


def report(name: str, work: Callable[[], object], count: int = 0, warm_up: bool = True) -> None:
    if warm_up:
        work()
    began = time.perf_counter()
    work()
    seconds = time.perf_counter() - began
    print(f"{name:58}{f'{count / seconds:,.0f} a second' if count else f'{seconds:.2f} s':>18}", flush=True)


def command(*words: object, piped: Path | None = None) -> Callable[[], object]:
    line = [sys.executable, "-m", "casejax", *map(str, words)]
    return lambda: subprocess.run(line, check=True, input=piped and piped.read_bytes(), stdout=subprocess.DEVNULL)


def functions(label: str, model: Predictor, questions: list[Question]) -> None:
    texts, tags = [question.text for question in questions], [question.tags for question in questions]
    report(f"fill, {label}", lambda: [*map(model.fill, texts[:100], tags[:100], strict=True)], 100)
    report(f"fill_many, {label}", lambda: [*model.fill_many(texts, tags)], len(texts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="trained with configs/stackoverflow.toml and data.keep_sources")
    parser.add_argument("data", help="that config's data.root")
    arguments = parser.parse_args()
    run, model = arguments.run, casejax.load(arguments.run)
    questions = RunFolder(run).questions()["dev"]
    text, tags = questions[0][:2]

    report("--help", command("--help"))
    report("predict, second call", command("predict", run, text, "--tags", *tags))
    report("eval, second call", command("eval", run))
    report("load", lambda: casejax.load(run))
    report("explain", lambda: model.explain(text, tags))
    report("encode", lambda: model.encode(*zip(*(question[:2] for question in questions), strict=True)), len(questions))
    batch = model.encode(*zip(*(question[:2] for question in questions[:512]), strict=True))
    report(
        "predict, batches of 512", lambda: casejax.predict(model.params, model.tables, batch).block_until_ready(), 512
    )
    functions("dev questions", model, questions)
    texts, heads = [question.text for question in questions], [question.tags for question in questions]
    report("fill_many, a shortlist of 50", lambda: [*model.fill_many(texts, heads, 5, model.answers[:50])], len(texts))
    report("fill_blanks, two blanks", lambda: [model.fill_blanks(f"{text} ___") for text in texts[:100]], 100)
    report("sources", lambda: [model.sources(each.text, each.answer, each.tags) for each in questions[:200]], 200)
    commonest = model.run.description().commonest["posts"]
    report("sources, of the commonest answer", lambda: [model.sources(text, commonest) for text in texts[:20]], 20)
    new_posts = [{"text": f"Report {number} is about zorblax.", "tags": ["zorblax"]} for number in range(10)]
    report("update, ten posts", lambda: model.update(new_posts), warm_up=False)
    filler = " ".join(question.text.replace("@placeholder", "") for question in questions[:200])
    functions("10,000 words each", model, [q._replace(text=f"{filler} {q.text} {filler}") for q in questions[:1024]])

    with tempfile.TemporaryDirectory() as folder:
        many, candidates = Path(folder) / "questions.csv", Path(folder) / "candidates.txt"
        with many.open("w", newline="") as file:
            rows = ((question.text, question.tags[0]) for question in itertools.cycle(questions))
            csv.writer(file).writerows([("question", "tags"), *itertools.islice(rows, _ROWS)])
        report("predict --input FILE", command("predict", run, "--input", many), _ROWS, False)
        report("predict --input -", command("predict", run, "--input", "-", piped=many), _ROWS, False)

        candidates.write_text(
            "\n".join(model.vocabulary.words[word] for word in model.vocabulary.stored.entities[:50_000])
        )
        data = {"root": arguments.data, "posts": ["posts.jsonl.zst"], "candidates": str(candidates)}
        settings = merge(
            read_settings(Path("configs/stackoverflow.toml")), {"data": data, "model": {"vectors": "none"}}
        )
        wide, curriculum = untrained(settings)
    functions("50,000 answers", wide, questions)
    steps = training(wide, curriculum, FINETUNE, steps=4)
    report("fine-tuning clozes, 50,000 answers", steps, steps(), warm_up=False)


if __name__ == "__main__":
    main()
