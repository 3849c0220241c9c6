"""The routes for monitors. They are no part of the API that the OpenAPI description is of."""

import threading
import time
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

from django.db import Error as DatabaseError
from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework.exceptions import APIException, PermissionDenied
from rest_framework.request import Request
from rest_framework.response import Response

from ...conf import Settings, settings
from ...exceptions import FleetError
from ...observing import health
from .base import View

FRESH_FOR = 2.0


def _may_see(user: Any) -> bool:
    return bool(user and user.has_perm("agentspaces_django.view_fleet"))


class _Latest:
    """Anyone may ask, so however many do, a process checks once in FRESH_FOR."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: tuple[Settings, float, health.Report] | None = None

    def report(self) -> health.Report:
        with self._lock:
            if not (self._kept and self._kept[0] is settings() and time.monotonic() < self._kept[1]):
                report = health.check()
                self._kept = settings(), time.monotonic() + FRESH_FOR, report
            return self._kept[2]


_latest = _Latest()


@extend_schema(exclude=True)
class Health(View):
    http_method_names = ["get", "head"]
    permission_classes = []
    throttle_classes = []  # They count in a cache, which may be what is down.

    def perform_authentication(self, request: Request) -> None:
        """It is left until `get`, which has an answer even if the database cannot say who asks."""

    def get(self, request: Request) -> Response:
        report = _latest.report()
        body = {"status": report.level.label}
        with suppress(DatabaseError, FleetError):
            if _may_see(request.user):
                body = report.json()
        return Response(body, 503 if report.level is health.Level.FAILING else 200)


class NotInstalled(APIException):
    status_code = 501
    default_code = "not_installed"
    default_detail = "Metrics need an extra: pip install 'agentspaces-django[prometheus]'."


@extend_schema(exclude=True)
class Metrics(View):
    throttle_classes = []

    def get(self, request: Request) -> HttpResponse:
        if not _may_see(request.user):
            raise PermissionDenied("Metrics need the permission agentspaces_django.view_fleet.")
        if not find_spec("prometheus_client"):
            raise NotInstalled
        from prometheus_client.exposition import choose_encoder

        from ...observing.metrics import FleetCollector

        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        return HttpResponse(encode(FleetCollector()), content_type=content_type)
