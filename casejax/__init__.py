"""Fill the blank in a sentence with an entity: CASE in functional JAX.

Names are imported when they are first used, so `import casejax` starts no backend and changes no setting.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from casejax.errors import InputError
    from casejax.inference.answers import Answer, Answers, Explanation
    from casejax.inference.loading import load
    from casejax.inference.predictor import Model
    from casejax.model.batch import Batch
    from casejax.model.channels import Tables, cooccurrence_log_prior
    from casejax.model.fusion import Params, predict
    from casejax.model.gru import GRU, bidirectional_scan, gru_cell, gru_scan, init_gru, state_at_blank
    from casejax.model.tables import Table, make_table

__all__ = [
    "GRU",
    "Answer",
    "Answers",
    "Batch",
    "Explanation",
    "InputError",
    "Model",
    "Params",
    "Table",
    "Tables",
    "bidirectional_scan",
    "cooccurrence_log_prior",
    "gru_cell",
    "gru_scan",
    "init_gru",
    "load",
    "make_table",
    "predict",
    "state_at_blank",
]
_HOMES = (
    "errors",
    "model.gru",
    "model.channels",
    "model.tables",
    "model.fusion",
    "inference.answers",
    "inference.predictor",
    "inference.loading",
)


def __getattr__(name: str) -> Any:
    for home in _HOMES if name in __all__ else ():
        if (value := getattr(importlib.import_module(f"casejax.{home}"), name, None)) is not None:
            globals()[name] = value
            return value
    raise AttributeError(f"module 'casejax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
