"""Subcommands for usage, prices and budgets."""

import json
from contextlib import suppress
from datetime import datetime
from typing import Any

from django.contrib.auth import get_user_model
from django.core.exceptions import ValidationError
from django.core.management.base import CommandError
from django.db.models import QuerySet

from ..conf import settings
from ..group import connect
from ..models import Budget, Price
from ..models.usage import plain
from ..operating.known import Known
from ..space.faces import BLOCKING, block
from ..usage import tables
from ..usage.public import usage
from ..usage.standing import parked, standings
from ..usage.totals import BREAKDOWNS
from .output import Lines, Options, notes, subcommand, table

_FILTERS = ("model", "provider", "peer", "agent", "tree")
_TIME = "A date or time in ISO format, or a duration back from now, such as 7d."


def add_to(actions: Any) -> None:
    parser = subcommand(actions, "usage", _usage, "Show what model calls have used.")
    for name in _FILTERS:
        parser.add_argument(f"--{name}")
    parser.add_argument("--owner", help="A username.")
    parser.add_argument("--since", help=_TIME)
    parser.add_argument("--until", help=_TIME)
    parser.add_argument("--by", nargs="+", default=["model"], choices=BREAKDOWNS)
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true")
    form.add_argument("--csv", action="store_true")

    parser = subcommand(actions, "price", _price, "Set a model's price for a million tokens, or list prices.")
    parser.add_argument("model", nargs="?", help="A final * matches any ending.")
    parser.add_argument("--input")
    parser.add_argument("--cached-input", help="By default, as other input.")
    parser.add_argument("--output")
    parser.add_argument("--provider", default="", help="By default, every provider.")
    parser.add_argument("--remove", action="store_true")

    parser = subcommand(actions, "budget", _budget, "Set a budget, or show how the budgets stand.")
    parser.add_argument("scope", nargs="?", choices=Budget.Scope.values)
    parser.add_argument(
        "subject", nargs="?", default="", help="An agent, username or task. By default, each."
    )
    amount = parser.add_mutually_exclusive_group()
    amount.add_argument("--money")
    amount.add_argument("--tokens")
    amount.add_argument(
        "--remove", nargs="?", const=True, choices=Budget.Unit.values, help="Of one unit, or both."
    )
    parser.add_argument("--per", choices=Budget.Period.values, help="By default, a month.")


def _owner(username: str) -> str:
    users: Any = get_user_model()
    try:
        return str(users._default_manager.get_by_natural_key(username).pk)
    except users.DoesNotExist:
        raise CommandError(f"There is no user {username!r}.") from None


def _time(text: str | None) -> datetime | str | None:
    with suppress(ValueError, TypeError):
        return datetime.fromisoformat(text)  # type: ignore[arg-type]
    return text


def _usage(options: Options) -> Lines:
    by = list(dict.fromkeys(options["by"]))
    filters: Any = {name: options[name] for name in _FILTERS} | {"by": by}
    filters |= {name: _time(options[name]) for name in ("since", "until")}
    used = usage(owner=options["owner"] and _owner(options["owner"]), **filters)
    rows, currency = tables.rows(used, by), settings().usage.currency
    if options["json"]:
        yield json.dumps(tables.figures(used) | {"currency": currency, "breakdown": rows}, indent=2)
    elif options["csv"]:
        yield from tables.as_csv(used, by).splitlines()
    else:
        yield from table(rows, [*by, *tables.FIGURES])
        yield f"In all: {used.calls:,} calls, {used.total_tokens:,} tokens, {used.cost:f} {currency}."


def _save(found: QuerySet[Any], identity: dict[str, Any], values: dict[str, Any]) -> Any:
    row = found.first() or found.model(**identity)
    for name, value in values.items():
        setattr(row, name, value)
    try:
        row.full_clean()
    except ValidationError as error:
        problems = (f"{name}: {' '.join(said)}" for name, said in error.message_dict.items())
        raise CommandError(" ".join(problems)) from None
    row.save()
    return row


def _remove(found: QuerySet[Any], what: str) -> Lines:
    if not (rows := list(found)):
        raise CommandError(f"There is no such {what}. `manage.py fleet {what}` lists them.")
    found.delete()
    return (f"Removed the {row}." for row in rows)


def _price(options: Options) -> Lines:
    prices, rates = Price.objects.filter(group=settings().group), ("input", "cached_input", "output")
    given = {name: options[name] for name in rates if options[name] is not None}
    if options["model"]:
        identity = {"model": options["model"], "provider": options["provider"]}
        prices = prices.filter(**identity)
        if options["remove"]:
            yield from _remove(prices, "price")
            return
        if "input" not in given and not prices.exists():
            raise CommandError(f"{options['model']} has no price yet. Give --input and --output.")
        if given:
            _save(prices, identity, given)
    elif given or options["remove"]:
        raise CommandError("Name the model, as in `fleet price gpt-4.1-mini --input 0.4 --output 1.6`.")
    rows = [
        {name: "" if (rate := getattr(row, name)) is None else plain(rate) for name in rates}
        | {"model": row.model, "provider": row.provider or "any"}
        for row in prices.order_by("model", "provider")
    ]
    yield from table(rows, ["model", "provider", *rates])
    yield (
        f"Prices are in {settings().usage.currency} for a million tokens." if rows else "There are no prices."
    )


def _budget(options: Options) -> Lines:
    budgets, scope, subject = (
        Budget.objects.filter(group=settings().group),
        options["scope"],
        options["subject"],
    )
    unit = next((each for each in Budget.Unit.values if options[each] is not None), None)
    if not scope and not unit and options["remove"] is None:
        yield from _standing(list(budgets.order_by("scope", "subject", "pk")))
        return
    if not scope or (not unit and options["remove"] is None):
        raise CommandError("Give a scope and an amount, as in `fleet budget group --money 100 --per month`.")
    doubts = []
    if subject and scope == Budget.Scope.OWNER:
        subject = _owner(subject)
    elif subject and scope == Budget.Scope.AGENT:
        known = Known()
        doubts = known.doubt_agent(subject := known.agent(subject))
    identity = {"scope": scope, "subject": subject}
    if not unit:
        narrowed = {"unit": options["remove"] is not True and options["remove"], "period": options["per"]}
        yield from _remove(budgets.filter(**identity, **{k: v for k, v in narrowed.items() if v}), "budget")
        return
    if scope == Budget.Scope.TREE and options["per"] not in (None, Budget.Period.TOTAL):
        raise CommandError("A task tree's budget is in total. Leave out --per.")
    identity |= {"unit": unit, "period": "total" if scope == Budget.Scope.TREE else options["per"] or "month"}
    yield f"Set the {_save(budgets.filter(**identity), identity, {'amount': options[unit]})}."
    if unit == Budget.Unit.MONEY and not Price.objects.filter(group=settings().group).exists():
        doubts.append("No model has a price, so its calls are refused. Add one with `manage.py fleet price`.")
    yield from notes(doubts)


def _standing(budgets: list[Budget]) -> Lines:
    store = block(connect(BLOCKING))
    rows = [
        {
            "for": each.budget.whose,
            "amount": each.budget.worded(each.budget.amount),
            "period": each.budget.period,
            "spent": plain(each.spent)
            + (f" by {each.subject}" if each.subject != each.budget.subject else ""),
            "reserved": plain(each.held),
            "renews": f"{each.renews:%Y-%m-%d %H:%M}" if each.renews else "",
        }
        for each in block(standings(store, budgets))
    ]
    yield from table(rows, ["for", "amount", "period", "spent", "reserved", "renews"])
    yield f"Parked tasks: {block(parked(store))[0]:,}." if rows else "There are no budgets."
