"""Django imports each app's `agents` module. This one declares the agents of the chosen example."""

import os
from importlib import import_module

import_module(f"examples.{os.environ['EXAMPLE']}")
