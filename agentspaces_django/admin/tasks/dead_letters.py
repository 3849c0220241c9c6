"""The list of dead letters."""

from typing import Any

from django.http import HttpRequest, HttpResponse

from ...space import listing
from ...space.faces import block
from ..console import live
from ..pages import can, render
from . import display, rows

PAGE_SIZE = 50


@live.fragment("dead_letters")
def table(user: Any, params: dict[str, str]) -> str:
    store, private = rows.store(), can(user, "read_payloads")
    number = min(max(display.whole_number(params.get("page")), 1), 10**7)
    found = block(listing.dead_letters(store, (number - 1) * PAGE_SIZE, PAGE_SIZE))
    entries = [each for each in block(listing.describe(store, found.ids)) if each.state == "failed"]
    reasons = [rows.failure(each, each.cause, each.error, private=private).reason for each in entries]
    context = {
        "rows": [
            row | {"reason": display.clip(reason, 300)}
            for row, reason in zip(rows.rows(entries), reasons, strict=True)
        ],
        "total": found.total,
        "previous": min(number - 1, -(-found.total // PAGE_SIZE)),
        "next": number * PAGE_SIZE < found.total and number + 1,
        "operator": can(user, "operate"),
    }
    return live.html("admin/agentspaces_django/tasks/dead_letters_live.html", context)


def dead_letters(request: HttpRequest) -> HttpResponse:
    params = {"page": str(display.whole_number(request.GET.get("page")))}
    context = {"title": "Dead letters", "table": live.embed(request, "dead_letters", params)}
    return render(request, "tasks/dead_letters.html", context)
