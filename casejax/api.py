"""The Python interface: `train`, `load`, and the `Model` that they return. The commands are thin callers of it."""

import difflib
import functools
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from casejax.config import Settings, check_settings, read_settings
from casejax.data.clozes import check_tags
from casejax.data.rows import is_path, table_file, with_files
from casejax.encoders.base import InitCell
from casejax.errors import InputError
from casejax.inference.answers import Tags, to_question
from casejax.inference.predictor import Predictor, check_top_k
from casejax.model.case import Prior
from casejax.run.folder import SOURCES, RunFolder
from casejax.run.loading import load_parts
from casejax.run.temporary import on_every_host, temporary_run
from casejax.search.sources import Source, Sources
from casejax.sources.records import Question
from casejax.support.fetching import input_file
from casejax.support.progress import showing_progress
from casejax.systems import Custom
from casejax.training.mesh import from_leader

if TYPE_CHECKING:
    from casejax.evaluation.evaluate import Evaluation

type PathLike = str | os.PathLike[str]

# Training and evaluation are imported where they are used: answering needs neither, and should start quickly.


class Neighbor(NamedTuple):
    entity: str
    cosine: float


class Model(Predictor):
    """A trained model, with the run folder that it came from. `load` and `train` make one."""

    def __init__(self, run: RunFolder, custom: Custom) -> None:
        super().__init__(*load_parts(run, custom))
        self.run, self._custom, self._saved_params = run, custom, self.params

    def evaluate(self, questions: Any = None, *, split: str | None = None, typing: bool = False) -> dict[str, Any]:
        """The dict that `casejax eval --json` prints.

        `questions` is a table with answers: a path, a URL or rows. Without it, `split` is one of the run's own, by
        default its headline test split. `typing` removes the words after each blank.
        """
        from casejax.evaluation.evaluate import saved_scores

        saved = saved_scores(self.run, split, typing) if questions is None else None
        if saved and self.params is not self._saved_params:
            raise InputError(f"{self.run.location} holds no held-out text to score other weights on: give questions")
        return saved or self.evaluation(questions, split, typing).scores

    def evaluation(self, questions: Any, split: str | None, typing: bool) -> "Evaluation":
        """The scores of `evaluate`, with each question's outcome."""
        from casejax.evaluation.evaluate import evaluate_questions, evaluate_split
        from casejax.sources.questions import read_questions

        if questions is None:
            return evaluate_split(self, self.run, split, typing)
        if split:
            raise InputError("give questions or a split, not both")

        def read() -> tuple[str, list[Question]]:
            path = input_file(table_file("questions", questions))
            return path.name, list(read_questions(path, self.run.description().config.data.columns))

        name, listed = from_leader(read, tuple[str, list[Question]])
        return evaluate_questions(self, self.run, name, listed, typing)

    def save(self, path: PathLike, *, sentences: bool = True) -> None:
        """Writes a whole run, with this model's weights and their scores, in a new or empty folder or URL.

        Without `sentences` it is one to share: it has no sources and no held-out text.
        """
        from casejax.run.saving import save

        save(self, self.run, RunFolder(path), sentences)

    def update(
        self,
        posts: Any,
        out: PathLike | None = None,
        *,
        candidates: Any = None,
        columns: Mapping[str, str] | None = None,
    ) -> Model:
        """A new model that has also learnt from `posts`, which are paths or rows. This one is left as it is.

        Their new tags and terms become answers, or else the names in `candidates`. `out` must be new or empty;
        without it, the run lasts as long as the model does.
        """
        from casejax.updating.update import update

        given = {"posts": posts, "candidates": candidates, "columns": columns}
        data = _settings({"data": {key: value for key, value in given.items() if value is not None}}).get("data", {})
        target = temporary_run() if out is None else RunFolder(out)
        update(self, self.run, data, target)
        return Model(target, self._custom)

    def sources(self, text: str, answer: str, tags: Tags = None, top_k: int = 3) -> list[Source]:
        """The sentences of the training posts that best support `answer` to the question `text`, best first."""
        check_top_k(top_k)
        question = to_question(text, tags)
        check_tags(question.tags)
        return self._sources.best(question.text, question.tags, self._place_of("answer", answer), top_k)

    @functools.cached_property
    def _sources(self) -> Sources:
        if not self.run.has_sources():
            raise InputError(f"{self.run.location} does not hold its posts: train it with data.keep_sources = true")
        with self.run.reading(SOURCES) as folder:
            return Sources(self.vocabulary, folder)

    def neighbors(self, entity: str, top_k: int = 5) -> list[Neighbor]:
        """The answers whose `embeddings` are nearest to that of `entity`, by cosine."""
        from casejax.evaluation.embeddings import nearest

        check_top_k(top_k)
        vectors, place = np.asarray(self.embeddings), self._place_of("entity", entity)
        (places,), (cosines,) = nearest(vectors, np.array([place]), top_k)
        return [Neighbor(self.answers[other], float(cosine)) for other, cosine in zip(places, cosines, strict=True)]

    def _place_of(self, argument: str, name: str) -> int:
        if not isinstance(name, str):
            raise InputError(f"{argument} must be a string, not {name!r:.60}")
        if (place := self.vocabulary.answer(name)) < 0:
            close = difflib.get_close_matches(name.lower(), self.answers)
            advice = f"; did you mean {' or '.join(map(repr, close))}?" if close else ""
            raise InputError(f"{name!r} is not among the run's answers{advice}")
        return place


def load(path: PathLike, *, cell: InitCell | None = None, prior: Prior | None = None) -> Model:
    """Opens a run folder, on a disk or at a URL. It needs nothing outside it, and runs no code that it names.

    A run that was trained with a `cell` or a `prior` of your own must be given it again.
    """
    return Model(RunFolder(path), Custom(cell, prior))


def train(
    config: PathLike | Mapping[str, Mapping[str, Any]],
    out: PathLike | None = None,
    *,
    cell: InitCell | None = None,
    prior: Prior | None = None,
    verbose: bool = True,
) -> Model:
    """Trains a model, as `casejax train` does. `config` is a TOML file, or its sections as dicts.

    Wherever `[data]` takes a table, it may be given as rows: a list of dicts, a data frame or an Arrow table.
    With `out`, the run is kept there, and the same call resumes it. Without, it lasts as long as the model does.

    `cell` replaces the GRU, and is called as `init_gru` is. `prior` replaces the paper's in `case-cc`, and is called
    as `cooccurrence_log_prior` is. `verbose` shows progress on stderr.
    """
    from casejax.training.train import train as train_run

    settings, custom = _settings(config), Custom(cell, prior)
    run = temporary_run() if out is None else RunFolder(out)
    with showing_progress(verbose):
        train_run(settings, run.location, custom)
    return Model(on_every_host(run), custom)


def _settings(config: Any) -> Settings:
    if is_path(config):
        return read_settings(os.fspath(config))
    if not isinstance(config, Mapping):
        raise InputError('config must be the path of a TOML file, or a dict such as {"data": {"posts": rows}}')
    sections = dict(config)
    if isinstance(sections.get("data"), Mapping):
        sections["data"] = with_files(sections["data"])
    return check_settings(sections)
