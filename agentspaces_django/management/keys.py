"""Subcommands that print a new secret, and nothing else."""

import secrets
from typing import Any

from django.core.management.base import CommandError

from ..durations import seconds
from ..trust import tokens
from .output import Lines, Options, subcommand


def add_to(actions: Any) -> None:
    parser = subcommand(actions, "token", _token, "Print a new bearer token for a user.")
    parser.add_argument("user", help="The user's login name.")
    parser.add_argument("--name", default="", help="What the token is for.")
    parser.add_argument("--expires", help="Its lifetime, such as 30d. By default it never expires.")
    subcommand(actions, "keygen", _keygen, "Print a random key for PEER_KEY, CONTENT_KEY or AGENT_KEYS.")


def _token(options: Options) -> Lines:
    user = tokens.holder(options["user"])
    if len(options["name"]) > 100:
        raise CommandError("--name is at most 100 characters.")
    lifetime = None if options["expires"] is None else seconds(options["expires"], "--expires")
    yield tokens.issue(user, options["name"], lifetime)


def _keygen(options: Options) -> Lines:
    # Not hexadecimal, so that it cannot be taken for a public key.
    yield f"ask_{secrets.token_urlsafe(32)}"
