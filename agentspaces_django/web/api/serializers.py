"""What requests may hold, and what responses do. The names are prefixed to fit in a project's own schema."""

import math
from typing import Any

from rest_framework import serializers
from rest_framework.exceptions import ValidationError

from ...conf import settings
from ...tasks.task import Status

Serializer = serializers.Serializer[Any]

CURSOR = r"^[0-9]{0,16}$"


class FleetSubmission(Serializer):
    agent = serializers.CharField(max_length=301, help_text="`name` or `peer/name`.")
    type = serializers.CharField(required=False, allow_null=True, help_text="If the agent takes several.")
    input = serializers.JSONField(allow_null=True, help_text="It must fit the agent's input schema.")

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if unknown := sorted(self.initial_data.keys() - self.fields.keys()):
            raise ValidationError({name[:100]: "There is no such field." for name in unknown})
        return attrs


class WaitQuery(Serializer):
    wait = serializers.FloatField(
        min_value=0, default=0, help_text="Seconds to wait for the task's end, up to the server's limit."
    )

    def validate_wait(self, wait: float) -> float:
        if math.isnan(wait):
            raise ValidationError("A valid number is required.")
        return min(wait, settings().api.max_wait)


class EventsQuery(Serializer):
    after = serializers.RegexField(CURSOR, required=False, help_text="The cursor to carry on from.")
    children = serializers.BooleanField(default=False, help_text="Adds child tasks and chained stages.")


class FleetReceipt(Serializer):
    id = serializers.CharField()
    status = serializers.ChoiceField([each.value for each in Status])


class FleetTask(FleetReceipt):
    result = serializers.JSONField(allow_null=True, help_text="Null until the task is done.")
    reason = serializers.CharField(required=False, allow_blank=True, help_text="Why it failed, if it did.")


class FleetSkill(Serializer):
    type = serializers.CharField()
    description = serializers.CharField(allow_blank=True)
    where = serializers.ListField(child=serializers.CharField(), help_text="What its input must also meet.")
    input_schema = serializers.DictField()
    result_schema = serializers.DictField(help_text="Of a task's `result`, by the handler's return hint.")


class FleetAgent(Serializer):
    agent = serializers.CharField(help_text="`peer/name`.")
    name = serializers.CharField()
    description = serializers.CharField(allow_blank=True)
    live = serializers.BooleanField(help_text="Whether it is running. If not, its tasks wait.")
    takes = FleetSkill(many=True)


class FleetEvent(Serializer):
    id = serializers.CharField(required=False, help_text="Its cursor.")
    event = serializers.CharField(required=False, help_text="`error`, if the stream cannot go on.")
    data = serializers.CharField(help_text="A frame, or an error, as JSON.")  # type: ignore[assignment]


class FleetProblem(Serializer):
    code = serializers.CharField()
    message = serializers.CharField()
    fields = serializers.DictField(child=serializers.CharField())  # type: ignore[assignment]


class FleetError(Serializer):
    error = FleetProblem()


def valid(serializer: type[Serializer], data: Any) -> dict[str, Any]:
    checked = serializer(data=data)
    checked.is_valid(raise_exception=True)
    return dict(checked.validated_data)
