"""The OpenAPI description, whatever the project has set for DRF and drf-spectacular."""

import threading
from functools import cache
from typing import Any

from django.conf import settings as django_settings
from django.urls import include, path
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.settings import SPECTACULAR_DEFAULTS, patched_settings

from .callers import Bearer, Session

_SETTINGS = {
    **{
        name: value
        for name, value in SPECTACULAR_DEFAULTS.items()
        if not name.startswith("SERVE_") and name != "DEFAULT_GENERATOR_CLASS"
    },
    "TITLE": "agentspaces",
    "DESCRIPTION": "Start a fleet's agents, and follow their tasks.",
    "VERSION": "1",
    "POSTPROCESSING_HOOKS": [],
}

# The patch is global, and two at once would leave ours in place of the project's.
_patching = threading.Lock()


class Operations(AutoSchema):
    def get_operation_id(self) -> str:
        return str(self.view.operation)  # type: ignore[attr-defined]

    def get_tags(self) -> list[str]:
        return ["agentspaces"]


class BearerScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = Bearer
    name = "fleetToken"

    def get_security_definition(self, auto_schema: AutoSchema) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}


class SessionScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = Session
    name = "fleetSession"
    priority = 1

    def get_security_definition(self, auto_schema: AutoSchema) -> dict[str, str]:
        return {"type": "apiKey", "in": "cookie", "name": django_settings.SESSION_COOKIE_NAME}


@cache
def _relative() -> dict[str, Any]:
    patterns = [path("", include(f"{__package__}.urls"))]
    with _patching, patched_settings(_SETTINGS):
        return dict(SchemaGenerator(patterns=patterns).get_schema(public=True))  # type: ignore[no-untyped-call]


def document(prefix: str) -> dict[str, Any]:
    """The description of the API that is mounted at `prefix`."""
    found = _relative()
    return found | {"paths": {prefix + route: item for route, item in found["paths"].items()}}
