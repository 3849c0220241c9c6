"""The default embedder. It needs no model, and knows spelling but not meaning."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any
from zlib import crc32

from ..conf import settings

_COMMON = frozenset(
    """a about after all also am an and any are as at be been before being but by can could did do does each
    for from get give had has have he her here him his how i if in into is it its just let me might my need
    of on one or our please s she should so some someone something t than that the their them then there
    these they this those to us want was we were what when where whether which while who whom whose why will
    with would you your""".split()  # noqa: SIM905
)

# Scripts that put no spaces between words.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORDS = re.compile(rf"([{_UNSPACED}]+)|([^\W_{_UNSPACED}]+)")
_HUMPS = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_ACCENTS = re.compile("[\u0300-\u036f]")
_ENDINGS = (
    re.compile(r"(?<=...)(?<![su])s$"),
    re.compile(r"(?<=....)(?:ization|isation|ation|ment|ness|ion|ity|ly|er|or)$|(?<=...)(?:ing|ed)$"),
    re.compile(r"(?<=....)(?:i[sz]e?|ate?)$|(?<=...)(?:ie|[eiy])$|(?<=([b-df-hj-km-rt]))\1$"),
)

_LONGEST_WORD = 40
_PAIR_WEIGHT = 0.35


def _words(text: str) -> Iterator[str]:
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", _HUMPS.sub(" ", text))).casefold()
    for unspaced, word in _WORDS.findall(unicodedata.normalize("NFC", plain)):
        if unspaced:
            yield from unspaced
        elif word not in _COMMON:
            yield word[:_LONGEST_WORD]


@lru_cache(maxsize=65536)
def _stem(word: str) -> str:
    for ending in _ENDINGS:
        word = ending.sub("", word)
    return word


@lru_cache(maxsize=65536)
def _of_stem(stem: str) -> tuple[tuple[int, float], ...]:
    """The stem, and its pieces, which together weigh as much. They match compounds and misspellings."""
    marked = f"<{stem}>"
    pieces = [marked[start : start + size] for size in (3, 4) for start in range(len(marked) - size + 1)]
    whole = crc32(f"={stem}".encode()), 1.0
    return whole, *((crc32(piece.encode()), len(pieces) ** -0.5) for piece in pieces)


class HashingEmbedder:
    def __init__(self) -> None:
        self._length = settings().embedder.dimensions or 1024
        self.identity = f"hashing:1:{self._length}"

    def features(self, text: str) -> dict[int, float]:
        """The weight of each stem, piece of a stem and pair of neighbours, by its 32-bit hash."""
        stems = [_stem(word) for word in _words(text)]
        found = {crc32(f"{first} {second}".encode()): _PAIR_WEIGHT for first, second in pairwise(stems)}
        for stem, count in Counter(stems).items():
            emphasis = 1 + math.log(count)
            for feature, weight in _of_stem(stem):
                found[feature] = found.get(feature, 0) + emphasis * weight
        return found

    def embed(self, texts: Sequence[str]) -> Any:
        import numpy as np

        vectors = np.zeros((len(texts), self._length), np.float32)
        for vector, text in zip(vectors, texts, strict=True):
            found = self.features(text)
            # A CRC's bits are linear in the text, so they are mixed first.
            hashes = np.fromiter(found, np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)
            # With signs, features that share a place cancel out on average.
            signs = np.where(hashes >> np.uint64(31), 1, -1)
            np.add.at(vector, hashes % self._length, signs * np.fromiter(found.values(), np.float32))
        return vectors
