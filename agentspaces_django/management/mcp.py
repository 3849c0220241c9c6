"""The subcommand that serves MCP over stdio."""

import os
import sys
from typing import Any

from ..trust import tokens
from .output import Lines, Options, subcommand


def add_to(actions: Any) -> None:
    parser = subcommand(actions, "mcp", _mcp, "Serve MCP on standard input and output, as a user.")
    parser.add_argument("user", help="The login name of the user who owns the tasks.")


def _mcp(options: Options) -> Lines:
    # From here on, all that anyone prints goes to stderr, with what start-up has left in the buffer.
    sink = os.fdopen(os.dup(1), "w", encoding="utf-8", newline="\n")
    os.dup2(2, 1)
    sys.stdout.flush()
    user = tokens.holder(options["user"])

    from ..web.mcp import stdio

    # Not sys.stdin: Python aborts if it closes that, on exit, while a thread is still reading it.
    stdio.serve(user, os.fdopen(os.dup(0), "rb"), sink)
    return iter(())
