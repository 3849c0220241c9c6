"""The console's page that says whether an agent may do something, and why."""

from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse

from ...exceptions import Undecided
from ...models import Operation, Surface
from ...models.rules import SPACE_OPERATIONS
from ...operating import effects
from ...operating.known import Known
from ...operating.question import Question, pose
from ...trust.policy import Policy
from ..pages import render
from . import widgets
from .screens import as_form_error


class QuestionForm(forms.Form):
    who = forms.CharField(max_length=301)
    operation = forms.ChoiceField(
        label="May", choices=[("Do", Operation.choices), ("Pass the allowlist", Surface.choices)]
    )
    scope = forms.CharField(label="Where", max_length=200, required=False)

    def __init__(self, known: Known, data: Any) -> None:
        super().__init__(data, initial={"operation": Operation.TAKE}, label_suffix="")
        self.known = known
        models = widgets.plain(known.models)
        peers = widgets.whole_peers(known, "{}: its code outside agents")
        self.fields["who"].widget = widgets.NameSelect(
            {"Agents": widgets.agents(known), "Peers": peers, "Models": models}
        )
        self.fields["scope"].widget = widgets.NameSelect(
            {"Spaces": widgets.plain(known.spaces), "Models": models}
        )

    def clean(self) -> None:
        if not self.errors:
            with as_form_error():
                self.question = pose(self.known, **self.cleaned_data)


def _row(policy: Policy, question: Question) -> dict[str, Any]:
    try:
        allowed, reason = effects.answer(policy, *question)
    except Undecided as error:
        return {"question": question, "word": "Undecided", "tone": "warn", "reason": str(error).rstrip(".")}
    word, tone = ("Yes", "good") if allowed else ("No", "bad")
    return {"question": question, "word": word, "tone": tone, "reason": reason}


def may(request: HttpRequest) -> HttpResponse:
    known = Known()
    form = QuestionForm(known, request.GET or None)
    context: dict[str, Any] = {"title": "May this agent do that, and why?", "form": form}
    notes = [known.problem] if known.problem else []
    if form.is_valid():
        policy, asked = effects.current(), form.question
        notes += asked.doubts(known)
        context["answer"] = _row(policy, asked)
        if asked.operation != Surface.MODELS:
            rest = [Question(asked.who, each, space) for space in known.spaces for each in SPACE_OPERATIONS]
            if "/" in asked.who:
                rest += [Question(asked.who, each, "") for each in Surface.values if each != Surface.MODELS]
            context["rest"] = [_row(policy, each) for each in rest]
    return render(request, "access/may.html", context | {"notes": notes})
