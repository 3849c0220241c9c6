"""What a call costs. A price has six decimal places for a million tokens, so a cost is whole trillionths."""

from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from ..trust.policy import Policy
from .records import Tokens


def scaled(amount: Decimal, by: int) -> int:
    return int(Fraction(amount) * by)


class Rates(NamedTuple):
    """Trillionths for a token."""

    input: int
    cached: int
    output: int

    def cost(self, tokens: Tokens) -> int:
        fresh = tokens.input - tokens.cached
        return fresh * self.input + tokens.cached * self.cached + tokens.output * self.output


@lru_cache(maxsize=256)
def rates_of(policy: Policy, provider: str, model: str) -> Rates | None:
    """The exact name wins, then the longest pattern, then the price that names the provider."""
    fitting = [
        each
        for each in policy.prices
        if each.provider in ("", provider)
        and (each.model == model or (each.model.endswith("*") and model.startswith(each.model[:-1])))
    ]
    if not fitting:
        return None
    price = max(fitting, key=lambda each: (each.model == model, len(each.model), each.provider))
    cached = price.input if price.cached_input is None else price.cached_input
    return Rates(*(scaled(each, 10**6) for each in (price.input, cached, price.output)))
