"""Fill the blank in a sentence with an entity: CASE in functional JAX.

Names are imported when they are first used, so `import casejax` starts no backend and changes no setting.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from casejax.api import Model, Neighbor, load, train
    from casejax.errors import InputError, TrainingError
    from casejax.inference.answers import Answer, Answers, Explanation
    from casejax.model.batch import Batch, LeaveOneOut
    from casejax.model.case import cooccurrence_log_prior, state_at_blank
    from casejax.model.gru import GRU, Cell, bidirectional_scan, gru_cell, gru_scan, init_gru
    from casejax.model.params import Params
    from casejax.model.predict import predict, states
    from casejax.model.sparse import Table, Tables, make_table, tag_counts
    from casejax.search.sources import Source

__version__ = "0.2.0"

_NAMES_BY_MODULE = {
    "api": ("Model", "Neighbor", "load", "train"),
    "errors": ("InputError", "TrainingError"),
    "inference.answers": ("Answer", "Answers", "Explanation"),
    "model.batch": ("Batch", "LeaveOneOut"),
    "model.case": ("cooccurrence_log_prior", "state_at_blank"),
    "model.gru": ("GRU", "Cell", "bidirectional_scan", "gru_cell", "gru_scan", "init_gru"),
    "model.params": ("Params",),
    "model.predict": ("predict", "states"),
    "model.sparse": ("Table", "Tables", "make_table", "tag_counts"),
    "search.sources": ("Source",),
}

__all__ = [
    "GRU",
    "Answer",
    "Answers",
    "Batch",
    "Cell",
    "Explanation",
    "InputError",
    "LeaveOneOut",
    "Model",
    "Neighbor",
    "Params",
    "Source",
    "Table",
    "Tables",
    "TrainingError",
    "bidirectional_scan",
    "cooccurrence_log_prior",
    "gru_cell",
    "gru_scan",
    "init_gru",
    "load",
    "make_table",
    "predict",
    "state_at_blank",
    "states",
    "tag_counts",
    "train",
]


def __getattr__(name: str) -> Any:
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            globals()[name] = getattr(importlib.import_module(f"casejax.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module 'casejax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
