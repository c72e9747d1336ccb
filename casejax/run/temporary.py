"""Runs that last as long as they are used, and the first host's run on the hosts that cannot see it."""

import shutil
import tempfile
import weakref

import jax

from casejax.config import cache_folder
from casejax.run.folder import READ_BY_MODELS, RunFolder
from casejax.support.files import files_under
from casejax.training.mesh import all_hosts_or_none, from_leader, is_leader


def temporary_run() -> RunFolder:
    """In the cache. It is deleted when nothing refers to it any more."""
    parent = cache_folder() / "runs"
    parent.mkdir(parents=True, exist_ok=True)
    run = RunFolder(tempfile.mkdtemp(dir=parent))
    weakref.finalize(run, shutil.rmtree, run.path, ignore_errors=True)
    return run


def on_every_host(run: RunFolder) -> RunFolder:
    """`run` itself on the first host, and a temporary copy of it on the others. Every host must call it."""
    if jax.process_count() == 1:
        return run
    files = from_leader(lambda: _read_files(run), dict[str, bytes])
    with all_hosts_or_none():
        if not is_leader():
            run = temporary_run()
            for name, content in files.items():
                (run.path / name).parent.mkdir(parents=True, exist_ok=True)
                (run.path / name).write_bytes(content)
    return run


def _read_files(run: RunFolder) -> dict[str, bytes]:
    run.description()  # refuses what is not a run
    files = [file for name in READ_BY_MODELS for file in files_under(run.path / name) if file.exists()]
    return {file.relative_to(run.path).as_posix(): file.read_bytes() for file in files}
