"""Training several systems on one corpus, sharing what they have in common."""

import gc
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jax

from casejax.config import Settings, merge, to_config
from casejax.data.prepared import prepare
from casejax.errors import InputError
from casejax.run.folder import RunFolder
from casejax.support.progress import log
from casejax.systems import SYSTEMS, encoders_of, resolve
from casejax.training.recipes import Corpus
from casejax.training.train import train

NO_FT = "-no-ft"


class Stages(NamedTuple):
    """Which stages of training a system has on a corpus."""

    posts: bool
    finetuning: bool


def release_memory() -> None:
    """Call it once a model is out of scope. Compiled programs and reference cycles would keep its arrays."""
    jax.clear_caches()
    gc.collect()


def train_systems(settings: Settings, names: Sequence[str], out: Path, seeds: int = 1) -> dict[str, list[RunFolder]]:
    """Trains what `out` lacks. Returns each system's runs, one for each seed, or just one if it learns nothing."""
    if strays := [name for name in names if name != "all" and name.removesuffix(NO_FT) not in SYSTEMS]:
        raise InputError(f"--systems: {strays[0]!r} is not one of all, {', '.join(SYSTEMS)}, or one with {NO_FT}")
    if (out / "run.json").exists():
        raise InputError(f"{out} is a run: give --out a folder to hold one run for each system")
    given = to_config(settings)
    prepared = prepare(given.data)
    corpus = Corpus(prepared.size("posts"), prepared.size("questions"), prepared.manifest.outside_tables)
    stages = {system: _stages(settings, system, corpus) for system in SYSTEMS}
    chosen = _expand(names, stages)

    runs: dict[str, list[RunFolder]] = {}
    for name in sorted(chosen, key=lambda name: not name.endswith(NO_FT)):
        system = name.removesuffix(NO_FT)
        learns = any(stages[system])
        for seed in range(given.train.seed, given.train.seed + (seeds if learns else 1)):
            run, first_stage = _folder(out, name, seed), _folder(out, system + NO_FT, seed)
            own: dict[str, object] = {"seed": seed}
            if not learns:
                own |= {"epochs": 0, "finetune_epochs": 0}
            elif name.endswith(NO_FT):
                own |= {"finetune_epochs": 0}
            elif _builds_on(run, first_stage, is_asked=system + NO_FT in chosen):
                own |= {"epochs": 0, "init_from": str(first_stage.path)}
            log.info("%s, in %s", name, run.path)
            train(merge(settings, {"model": {"name": system}, "train": own}), run.path)
            release_memory()
            runs.setdefault(name, []).append(run)
    return runs


def _stages(settings: Settings, system: str, corpus: Corpus) -> Stages:
    named: Settings = {"model": {"name": system}}
    usual, config = resolve(named, corpus).train, resolve(merge(settings, named), corpus)
    # One config serves all the systems, so its epochs are not meant for those with nothing to learn.
    if not (usual.epochs or usual.finetune_epochs):
        return Stages(False, False)
    has_material = corpus.question_clozes or config.train.finetune_posts
    reads_posts = corpus.post_clozes and any(kind.reads_all_posts for kind in encoders_of(config.model).values())
    return Stages(bool(config.train.epochs and reads_posts), bool(config.train.finetune_epochs and has_material))


def _expand(names: Sequence[str], stages: dict[str, Stages]) -> list[str]:
    everything = [*stages, *(system + NO_FT for system in stages if all(stages[system]))]
    for name in names:
        if name.endswith(NO_FT) and not stages[system := name.removesuffix(NO_FT)].posts:
            raise InputError(f"--systems: {system} has no stage before fine-tuning with this config, so drop {name}")
    return list(dict.fromkeys(each for name in names for each in (everything if name == "all" else [name])))


def _folder(out: Path, name: str, seed: int) -> RunFolder:
    return RunFolder(RunFolder(out).path.resolve() / (f"{name}.seed-{seed}" if seed else name))


def _builds_on(run: RunFolder, first_stage: RunFolder, is_asked: bool) -> bool:
    """A run that has begun stays as it began, whichever systems are asked for this time."""
    if (run.path / "run.json").exists():
        return Path(run.description().config.train.init_from or "").name == first_stage.path.name
    return is_asked
