"""A run that starts from an older one's weights is not scored on what that one trained on."""

import itertools

import numpy as np

from casejax.data.holdout import ScoredQuestions
from casejax.data.prepared import Prepared
from casejax.evaluation.splits import is_posts
from casejax.run.folder import RunFolder
from casejax.sources.records import Question


def unseen_splits(prepared: Prepared, older: RunFolder) -> dict[str, list[Question]]:
    """The prepared splits, less whatever `older` may have trained on."""
    fingerprints = older.fingerprints()
    if fingerprints is None:
        return _known_to_be_unseen(prepared, older)
    lexicons = prepared.vocabulary.lexicon, older.vocabulary().lexicon
    scored_before = set(itertools.chain.from_iterable(older.questions().values()))
    # Fingerprints are of whole sentences. Preparation also finds a question inside a longer one.
    copied = _copied_questions(prepared)
    splits = {}
    for name, questions in prepared.questions.items():
        is_seen = np.any([ScoredQuestions(questions, lexicon).trained_on(fingerprints) for lexicon in lexicons], axis=0)
        splits[name] = [
            each
            for each, seen in zip(questions, is_seen, strict=True)
            if each in scored_before or not (seen or each in copied)
        ]
    return splits


def _copied_questions(prepared: Prepared) -> set[Question]:
    questions = prepared.questions["dev"] + prepared.questions["test"]
    return {questions[place] for place in prepared.summary.copied_questions}


def _known_to_be_unseen(prepared: Prepared, older: RunFolder) -> dict[str, list[Question]]:
    """A shared run, or one of format 1, has no fingerprints. It has not seen what it held out, unless that has a copy
    in the corpus; nor any cloze of an answer that it never trained on."""
    description, vocabulary = older.description(), older.vocabulary()
    copied = _copied_questions(prepared)

    def identity(split: str, question: Question) -> str:
        return question.uid if is_posts(split) else question.text  # a held-out cloze's uid is its thread

    held_out = {identity(split, question) for split, listed in older.questions().items() for question in listed}

    def is_unseen(split: str, question: Question) -> bool:
        answer = vocabulary.answer(question.answer)
        if not description.config.train.init_from and (answer < 0 or not description.mentions[answer]):
            return True
        return identity(split, question) in held_out and question not in copied

    return {split: [each for each in listed if is_unseen(split, each)] for split, listed in prepared.questions.items()}
