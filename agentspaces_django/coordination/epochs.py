"""An epoch collects numbers under one name. Its estimate is exact: it is made from every one of them."""

import math
import statistics
from dataclasses import KW_ONLY, dataclass
from decimal import Decimal
from fractions import Fraction
from numbers import Real
from typing import NamedTuple

from pydantic import BaseModel

from ..agents.handlers import positive
from ..agents.returns import Act
from ..conf import settings
from ..durations import Duration, seconds
from ..exceptions import EntryRejected, InvalidInput
from ..space.drafts import Draft
from ..space.entries import entry_type
from ..space.envelope import Header
from ..space.filters import Tags, entry_tags
from ..space.keyring import Keyring
from ..space.store import Store
from ..space.verdicts import UnknownContentKey
from .gatherings import MOST_PARTS, Gathering, in_turns, milliseconds
from .proposals import CLERK, check_id

# The sum of a full epoch is still a float.
LARGEST = 1e300

CROWDED = f"This epoch has more than {MOST_PARTS:,} contributions, so its estimate would be wrong."


class Epoch(BaseModel):
    __entry_type__ = "fleet.Epoch"

    id: str


class Value(BaseModel):
    """A contribution, as it is stored."""

    __entry_type__ = "fleet.Value"

    id: str  # The epoch's.
    value: float


class Estimate(BaseModel):
    __entry_type__ = "fleet.Estimate"

    id: str  # The epoch's.
    count: int
    sum: float
    mean: float
    min: float
    max: float
    median: float
    values: list[float]  # From the least to the greatest.
    expected: int | None = None
    settled: bool = True  # The epoch was quiet, or had its expected count.

    def quantile(self, share: float) -> float:
        """The value that `share` (0 to 1) of the way up has, interpolated between its neighbours."""
        if isinstance(share, bool) or not isinstance(share, int | float) or not 0 <= share <= 1:
            raise InvalidInput(f"A quantile is from 0 to 1, such as 0.95, and {share!r} is not.")
        below, past = divmod(_exact(share) * (self.count - 1), 1)
        low, high = _exact(self.values[below]), _exact(self.values[min(below + 1, self.count - 1)])
        return float(low + (high - low) * past)


def _exact(value: float) -> Fraction:
    """The number as it is written, so that 0.1 and 0.2 add up to 0.3."""
    return Fraction(repr(value))


def entry_id_of(keyring: Keyring, epoch: str) -> str:
    return keyring.digest(b"epoch", check_id(epoch, "an epoch").encode())


@dataclass(frozen=True)
class Contribution(Act):
    """Return it from a handler to add a number to an epoch. The first sets its `quiet` and `tags`."""

    epoch: str
    value: float
    _: KW_ONLY
    expected: int | None = None  # With this many it settles at once.
    quiet: Duration | None = None  # After this long with no more it settles; AGGREGATES.QUIET.
    tags: Tags = None

    def answer(self) -> Value:
        number: object = self.value
        plain = isinstance(number, Real | Decimal) and not isinstance(number, bool) and number == number
        if not (plain and -LARGEST <= self.value <= LARGEST):
            raise InvalidInput(
                f"A contribution is a finite number, within ±1e300, and {number!r:.80} is not."
            )
        return Value(id=check_id(self.epoch, "an epoch"), value=float(self.value))

    def drafts(self, keyring: Keyring, header: Header) -> list[Draft]:
        conf, value, into = settings(), self.answer(), entry_id_of(keyring, self.epoch)
        quiet = conf.aggregates.quiet if self.quiet is None else seconds(self.quiet, "quiet")
        life = milliseconds(max(conf.retention.results, quiet))
        gathers = {"needs": {"value": -1}, "within": life, "rolling": life, "quiet": milliseconds(quiet)}
        terms = {"into": into, "kind": "value", "slot": header.id, "needs": {}}
        if self.expected is not None:
            if positive(self.expected, "expected") > MOST_PARTS:
                raise InvalidInput(
                    f"expected={self.expected} is over the limit of {MOST_PARTS:,} in an epoch."
                )
            terms["needs"] = {"value": self.expected}
        header = header._replace(space=conf.aggregates.space, tags={})
        opens, holds = entry_type(Epoch), entry_type(Value)
        # If it is cancelled, its name is free again at once.
        opening = header._replace(id=into, type=opens.name, to=CLERK, root=None, owner=None, keep=0)
        return [
            Draft(
                opening._replace(tags=entry_tags(self.tags), terms={"gathers": gathers}),
                opens.encode(Epoch(id=value.id)),
            ),
            Draft(header._replace(type=holds.name, terms=terms), holds.encode(value)),
        ]


class Summed(NamedTuple):
    estimate: Estimate | None  # None if nothing in the epoch can be trusted.
    headers: list[Header]  # Of the contributions in it.


async def summed(store: Store, epoch: Gathering, *, settled: bool) -> Summed:
    """Contributions whose signature or grant does not hold are left out."""
    described, headers, found = entry_type(Value), [], []
    async for part in in_turns(store, {each.id: each for each in epoch.parts}.values()):
        try:
            opened = await store.open(part.id, part.envelope)
            await store.check_writer(opened)
            if opened.header.type == described.name and (opened.header.terms or {}).get("into") == epoch.id:
                contribution = described.decode(opened.payload)
                if math.isfinite(contribution.value) and abs(contribution.value) <= LARGEST:
                    headers.append(opened.header)
                    found.append(contribution)
        except UnknownContentKey:
            raise
        except (EntryRejected, InvalidInput):
            continue
    if not found:
        return Summed(None, [])
    values = sorted(each.value for each in found)
    total, expected = sum(map(_exact, values)), epoch.terms["needs"]["value"]
    middle = statistics.mean(map(_exact, values[(len(values) - 1) // 2 : len(values) // 2 + 1]))
    estimate = Estimate(
        id=found[0].id,
        count=len(values),
        sum=float(total),
        mean=float(total / len(values)),
        min=values[0],
        max=values[-1],
        median=float(middle),
        values=values,
        expected=expected if expected > 0 else None,
        settled=settled,
    )
    return Summed(estimate, headers)


def settles_in(epoch: Gathering) -> float:
    """Seconds until it settles, if nothing more comes. Zero or less once it has."""
    if not epoch.lacking:
        return 0.0
    last = epoch.due - epoch.terms["rolling"] / 1000
    return float(last + epoch.terms["quiet"] / 1000 - epoch.now)
