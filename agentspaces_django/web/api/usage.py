"""The route for a user's own usage."""

from datetime import UTC
from typing import Any

from drf_spectacular.utils import OpenApiResponse, extend_schema
from rest_framework import serializers
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request
from rest_framework.response import Response

from ...conf import settings
from ...exceptions import InvalidInput
from ...usage import tables
from ...usage.public import usage
from .base import View
from .serializers import FleetError, Serializer, valid

MOST_ROWS = 1000

_BY = ["model", "agent", "tree", "hour", "day", "week", "month"]


class UsageQuery(Serializer):
    since = serializers.DateTimeField(
        required=False, default_timezone=UTC, help_text="Rounded down to an hour."
    )
    until = serializers.DateTimeField(
        required=False, default_timezone=UTC, help_text="Rounded up to an hour."
    )
    model = serializers.CharField(required=False, max_length=200)
    agent = serializers.CharField(required=False, max_length=301, help_text="`name` or `peer/name`.")
    tree = serializers.CharField(required=False, max_length=64, help_text="A task that you submitted.")
    by = serializers.ListField(child=serializers.ChoiceField(_BY), required=False, max_length=3)


class FleetUsageFigures(Serializer):
    calls = serializers.IntegerField()
    input_tokens = serializers.IntegerField(help_text="Including the cached ones.")
    output_tokens = serializers.IntegerField(help_text="Including those for reasoning.")
    cached_tokens = serializers.IntegerField()
    reasoning_tokens = serializers.IntegerField()
    estimated_calls = serializers.IntegerField(help_text="The provider did not report their tokens.")
    unpriced_calls = serializers.IntegerField(help_text="They add nothing to the cost.")
    cost = serializers.CharField(help_text="An exact decimal number.")


class FleetUsagePart(FleetUsageFigures):
    def get_fields(self) -> dict[str, Any]:
        return {name: serializers.CharField(required=False) for name in _BY} | super().get_fields()


class FleetUsage(FleetUsageFigures):
    currency = serializers.CharField()
    breakdown = FleetUsagePart(many=True)
    truncated = serializers.BooleanField(help_text=f"The breakdown has only its first {MOST_ROWS} parts.")


@extend_schema(
    parameters=[UsageQuery], responses={200: FleetUsage, "default": OpenApiResponse(FleetError, "An error.")}
)
class OwnUsage(View):
    """What the model calls made for you have used."""

    operation = "getUsage"

    def get(self, request: Request) -> Response:
        query: dict[str, Any] = valid(UsageQuery, request.query_params)
        by = list(dict.fromkeys(query.pop("by", [])))
        try:
            used = usage(owner=str(request.user.pk), by=by, **query)
        except InvalidInput as error:
            raise ValidationError({"query": [str(error)]}) from None
        parts = tables.rows(used, by)
        more = {"breakdown": parts[:MOST_ROWS], "truncated": len(parts) > MOST_ROWS}
        return Response(tables.figures(used) | {"currency": settings().usage.currency} | more)
