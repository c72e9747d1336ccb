"""Training several systems on one corpus, sharing what they have in common."""

import gc
from collections.abc import Sequence
from pathlib import Path

import jax

from casejax.config import Settings, merge, to_config
from casejax.data.prepared import Prepared, prepare
from casejax.errors import InputError
from casejax.run.folder import RunFolder
from casejax.support.files import user_path
from casejax.support.progress import log
from casejax.support.remote import is_url
from casejax.systems import SYSTEMS
from casejax.training.idle import refusal
from casejax.training.plan import Plan, check_can_learn, draft_plan, without_keys
from casejax.training.stages import FINETUNE, POSTS
from casejax.training.train import train

NO_FT = "-no-ft"
"""After a system's name: without fine-tuning."""


def release_memory() -> None:
    """Call it once a model is out of scope. Compiled programs and reference cycles would keep its arrays."""
    jax.clear_caches()
    gc.collect()


def train_systems(
    settings: Settings, names: Sequence[str], out: Path | str, seeds: int = 1
) -> dict[str, list[RunFolder]]:
    """Trains what `out` lacks. Returns each system's runs, one for each seed, or just one if it learns nothing.

    One config serves all the systems, so each is given only the settings that it heeds.
    """
    if strays := [name for name in names if name != "all" and name.removesuffix(NO_FT) not in SYSTEMS]:
        raise InputError(f"--systems: {strays[0]!r} is not one of all, {', '.join(SYSTEMS)}, or one with {NO_FT}")
    if settings.get("train", {}).get("refit"):
        raise InputError("train.refit would leave nothing to compare the systems on: leave it out")
    if RunFolder(out).exists():
        raise InputError(f"{out} is a run: give --out a folder to hold one run for each system")
    prepared = prepare(to_config(settings).data)
    plans = _checked_plans(settings, names, prepared)

    first_seed = to_config(settings).train.seed
    runs: dict[str, list[RunFolder]] = {name: [] for name in plans}
    for name in sorted(plans, key=lambda name: not name.endswith(NO_FT)):
        for seed in range(first_seed, first_seed + (seeds if plans[name].curriculum.stages() else 1)):
            run, first_stage = _folder(out, name, seed), _folder(out, name + NO_FT, seed)
            own = merge(_settings_of(name, settings), {"train": {"seed": seed}})
            # An abridged stage on posts is not the one that the system has without fine-tuning.
            is_shared = name + NO_FT in plans and not plans[name].curriculum.is_abridged(POSTS)
            if _builds_on(run, first_stage, is_shared=is_shared):
                own = merge(own, {"train": {"epochs": 0, "init_from": str(first_stage.location)}})
            log.info("%s, in %s", name, run.location)
            train(without_keys(own, draft_plan(own, prepared=prepared).without_effect), run.location)
            release_memory()
            runs[name].append(run)
    return runs


def _settings_of(name: str, settings: Settings) -> Settings:
    named = merge(settings, {"model": {"name": name.removesuffix(NO_FT)}})
    return merge(named, {"train": {"finetune_epochs": 0}}) if name.endswith(NO_FT) else named


def _checked_plans(settings: Settings, names: Sequence[str], prepared: Prepared) -> dict[str, Plan]:
    def plan_of(name: str) -> Plan:
        return draft_plan(_settings_of(name, settings), prepared=prepared)

    chosen = []
    for name in names:
        if name != "all":
            chosen.append(name)
            continue
        chosen += [each for each in SYSTEMS if prepared.size("questions") or not plan_of(each).blueprint.is_reader]
        chosen += [each + NO_FT for each in SYSTEMS if plan_of(each).curriculum.stages() == [POSTS, FINETUNE]]
    plans = {name: plan_of(name) for name in chosen}
    for name, planned in plans.items():
        if name.endswith(NO_FT) and not planned.curriculum.stages():
            system = name.removesuffix(NO_FT)
            raise InputError(f"--systems: {system} has no stage before fine-tuning with this config, so drop {name}")
        check_can_learn(planned)
    first = next(iter(plans.values()))
    for key in first.without_effect:
        if all(key in planned.idle for planned in plans.values()):
            raise refusal(key, first.idle[key])
    return plans


def _folder(out: Path | str, name: str, seed: int) -> RunFolder:
    folder = RunFolder(out if is_url(out) else user_path(out).resolve())
    return folder / (f"{name}.seed-{seed}" if seed else name)


def _builds_on(run: RunFolder, first_stage: RunFolder, is_shared: bool) -> bool:
    """A run that has begun stays as it began, whichever systems are asked for this time."""
    if run.exists():
        return Path(run.description().config.train.init_from or "").name == Path(first_stage.location).name
    return is_shared
