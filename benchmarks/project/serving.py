"""The settings of the worker and the web server in `benchmarks.serving`."""

import os

from .settings import *  # noqa: F403

AGENTSPACES = {
    "AGENTS": [],
    "PROVIDERS": {
        "default": {"BASE_URL": os.environ["BENCH_UPSTREAM"], "API_KEY": "bench", "MODELS": ["bench"]}
    },
    "MODEL_SERVER": {"ENABLED": True, "ROUTING": os.environ["BENCH_ROUTING"]},
}
