"""What `casejax predict` asks of a model, the same for every question."""

from typing import Any, NamedTuple

from casejax.api import Model
from casejax.inference.answers import Answers, Shortlist
from casejax.search.sources import Source
from casejax.sources.records import Question


class Asking(NamedTuple):
    model: Model
    top_k: int
    shortlist: Shortlist | None
    sources: int
    """How many to give for each blank's best answer."""

    def fill(self, question: Question) -> list[Answers]:
        """Those of each blank."""
        return self.model.answer_blanks(question, self.top_k, self.shortlist)

    def sources_of(self, question: Question, answers: Answers) -> list[Source]:
        return self.model.sources(question.text, answers[0].answer, question.tags, self.sources) if self.sources else []

    def for_json(self, question: Question, answers: Answers) -> list[Any]:
        """The answers as msgspec can write them. The best has its sources, if any are asked for."""
        if not self.sources:
            return answers
        best, sources = answers[0], [source._asdict() for source in self.sources_of(question, answers)]
        return [{"answer": best.answer, "probability": best.probability, "sources": sources}, *answers[1:]]
