"""Joining the other hosts that train or score together."""

import argparse
import os

import jax

from casejax.cli.process import keep_stdout_for_results
from casejax.errors import InputError

_SECONDS_TO_NOTICE = 30
"""How long the hosts wait for one that has died, or that has not reached the end with them."""
_SECONDS_TO_JOIN = 300


def join_hosts(arguments: argparse.Namespace) -> None:
    """Call it before any other use of JAX. The coordinator has no authentication, so it listens on one address."""
    named = arguments.coordinator, arguments.processes, arguments.process_id
    if any(value is not None for value in named):
        if None in named or not 0 <= arguments.process_id < arguments.processes:
            raise InputError("give --coordinator, --processes and --process-id together, with the id below the number")
        address, detection = arguments.coordinator, "deactivate"
        bind_address = address
    elif arguments.distributed:
        address, detection = _cluster_address(), None
        bind_address = os.environ.get("JAX_COORDINATOR_BIND_ADDRESS") or address
    else:
        return
    keep_stdout_for_results()
    # JAX's handler for preemption would swallow SIGTERM until training installs its own.
    jax.config.update("jax_enable_preemption_service", False)
    # Hosts tune a program together as they compile it, so one that found it in its cache would leave the rest waiting.
    jax.config.update("jax_enable_compilation_cache", False)
    jax.distributed.initialize(
        address,
        arguments.processes,
        arguments.process_id,
        cluster_detection_method=detection,
        coordinator_bind_address=bind_address,
        initialization_timeout=_SECONDS_TO_JOIN,
        heartbeat_timeout_seconds=_SECONDS_TO_NOTICE,
        shutdown_timeout_seconds=_SECONDS_TO_NOTICE,
    )


def _cluster_address() -> str:
    """The coordinator's, as JAX works it out on Slurm, Open MPI or a TPU slice. It has no public way to ask."""
    advice = "give --coordinator, --processes and --process-id instead"
    if address := os.environ.get("JAX_COORDINATOR_ADDRESS"):
        return address
    try:
        from jax._src.clusters import ClusterEnv

        address = ClusterEnv.auto_detect_unset_distributed_params(None, None, None, None, None, _SECONDS_TO_JOIN)[0]
    except (ImportError, AttributeError, TypeError) as error:
        raise InputError(f"--distributed cannot ask this version of JAX for the cluster's address: {advice}") from error
    if not address:
        raise InputError(f"--distributed found no cluster: {advice}")
    return address
