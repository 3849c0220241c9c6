from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.utils.http import urlencode

from ...conf import settings
from ...exceptions import FleetError
from ...models import Admission, SpaceRule
from .. import late
from . import widgets
from .screens import RuleScreen, ScreenForm, Undeletable, known_to

_MEANINGS = {
    Admission.GROUP: "Every active peer may write and take. Grants are ignored.",
    Admission.ALLOWLIST: "Only those with a grant may write or take. With no grants, no one may.",
    Admission.CREDENTIAL: "Only those with a grant that expires may write or take.",
    Admission.AUTHORIZER: "The class that AUTHORIZER names decides. If it names none, no one may.",
}


class SpaceForm(ScreenForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.offer("name", widgets.NameSelect({"Spaces": widgets.plain(self.known.spaces)}))


@admin.register(SpaceRule)
class SpaceAdmin(Undeletable, RuleScreen):
    intro = "A space's admission says who may write to it and take from it. A change applies within 2 s."
    change_list_template = "admin/agentspaces_django/spacerule/change_list.html"
    change_form_template = "admin/agentspaces_django/spacerule/change_form.html"
    form = SpaceForm
    fields = ["name", "admission"]
    radio_fields = {"admission": admin.VERTICAL}

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return ["name"] if obj else []  # Renaming a row would open the space that it leaves.

    def overview(self, request: HttpRequest) -> dict[str, Any]:
        known, rules = known_to(request), {each.name: each for each in self.get_queryset(request)}
        spaces = []
        for name in known.spaces:
            url = (
                f"{self.link('add')}?{urlencode({'name': name})}" if self.has_add_permission(request) else ""
            )
            rule = rules.get(name)
            admission = Admission(rule.admission) if rule and rule.admission in Admission.values else None
            spaces.append(
                {
                    "name": name,
                    "url": self.link("change", rule.pk) if rule else url,
                    "admission": rule.admission if rule else Admission.GROUP.value,
                    "meaning": _MEANINGS[admission or (Admission.ALLOWLIST if rule else Admission.GROUP)],
                    "declared": name in settings().all_spaces,
                    "agents": sorted(
                        (card.agent not in known.live, card.agent) for card in known.takers(name)
                    ),
                }
            )
        return {"spaces": spaces, "problem": known.problem}

    def detail(self, request: HttpRequest, obj: Any, form: Any) -> dict[str, Any]:
        name = obj.name if obj else form["name"].value()
        modes = []
        for mode, meaning in _MEANINGS.items():
            locked, unknown = [], ""
            try:
                locked = (
                    late.effects.lockouts(late.effects.current(), known_to(request), name, mode)
                    if name
                    else []
                )
            except FleetError as error:
                unknown = str(error)
            modes.append({"name": mode.value, "meaning": meaning, "locked": locked, "unknown": unknown})
        return super().detail(request, obj, form) | {"modes": modes, "space": name}

    def save_model(self, request: HttpRequest, obj: SpaceRule, form: Any, change: bool) -> None:
        self.warn(request, late.effects.of_admitting(known_to(request), obj.name, obj.admission))
        super().save_model(request, obj, form, change)
