"""Several hosts on one machine."""

import socket


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def flags_of_two_hosts():
    address = f"127.0.0.1:{free_port()}"
    return [("--coordinator", address, "--processes", 2, "--process-id", host) for host in range(2)]
