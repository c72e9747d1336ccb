"""The settings that a command was given."""

import argparse

from casejax.config import Settings, read_settings
from casejax.errors import InputError


def settings_of(arguments: argparse.Namespace) -> Settings:
    if not (arguments.config or arguments.overrides):
        raise InputError("give --config FILE, or name a corpus with a flag such as --data.site")
    return read_settings(arguments.config, arguments.overrides)
