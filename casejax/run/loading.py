"""From a run folder to a model's parts."""

from concurrent.futures import ThreadPoolExecutor

from casejax.data.tables import TableIndex
from casejax.errors import InputError
from casejax.model.params import Params
from casejax.run.folder import RunFolder
from casejax.systems import NO_CUSTOM, Custom, collators_of
from casejax.systems.weights import Blueprint


def load_blueprint(run: RunFolder, custom: Custom = NO_CUSTOM) -> Blueprint:
    description = run.description()
    if not run.is_finished():
        raise InputError(f"{run.location} has not finished training: run the same train command again to carry on")
    for name in description.custom:
        if name not in custom.given():
            raise InputError(
                f"{run.location} was trained with a {name} of your own: give it again, as load(..., {name}=...)"
            )
    for name in custom.given():
        if name not in description.custom:
            raise InputError(f"{run.location} was not trained with a {name} of your own: leave {name} out")
    model, vocabulary = description.config.model, run.vocabulary()
    collators = collators_of(model, vocabulary, custom)
    for name, collator in collators.items():
        with run.reading(f"encoders/{name}") as folder:
            collator.read_files(folder)
    return Blueprint(model, vocabulary, collators, description.channels, description.constants, custom.prior)


def load_parts(run: RunFolder, custom: Custom = NO_CUSTOM) -> tuple[Blueprint, TableIndex, Params]:
    blueprint = load_blueprint(run, custom)

    def index_tables() -> TableIndex:
        tables = {channel.table for channel in blueprint.channels}
        return blueprint.index_tables({table: run.counts(table) for table in sorted(tables)})

    # Laying out the tables is NumPy's work, and importing orbax is Python's, so the two overlap.
    with ThreadPoolExecutor(1) as pool:
        index = pool.submit(index_tables)
        params = run.params(blueprint.shapes())
        return blueprint, index.result(), params
