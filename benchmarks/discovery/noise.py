from collections.abc import Sequence
from typing import Any
from zlib import crc32

import numpy as np

from agentspaces_django.conf import settings


class Noise:
    """Vectors of any length at no cost. A search takes as long whatever numbers they hold."""

    def embed(self, texts: Sequence[str]) -> list[Any]:
        length = settings().embedder.dimensions
        return [np.random.default_rng(crc32(text.encode())).standard_normal(length) for text in texts]
