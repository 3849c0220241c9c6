"""The view that every route extends. It sets each of DRF's policies, so that no project default applies."""

from typing import Any

from django.db import connections, transaction
from django.http.response import HttpResponseBase
from django.utils.log import log_response
from rest_framework.exceptions import APIException
from rest_framework.negotiation import BaseContentNegotiation
from rest_framework.parsers import JSONParser
from rest_framework.permissions import IsAuthenticated
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from . import bodies, errors
from .callers import Bearer, Rate, Session
from .schema import Operations


class OneFormat(BaseContentNegotiation):
    """Each route has one format, so `Accept` and `?format=` have nothing to choose."""

    def select_renderer(self, request: Request, renderers: Any, format_suffix: Any = None) -> tuple[Any, str]:
        return renderers[0], renderers[0].media_type


class View(APIView):
    operation = ""  # Its id in the OpenAPI description.

    http_method_names = ["get", "post"]
    authentication_classes = [Bearer, Session]
    permission_classes = [IsAuthenticated]
    throttle_classes = [Rate]
    parser_classes = [JSONParser]
    renderer_classes = [bodies.Renderer]
    content_negotiation_class = OneFormat
    metadata_class = None
    versioning_class = None
    schema = Operations()

    @classmethod
    def as_view(cls, **initkwargs: Any) -> Any:
        view = super().as_view(**initkwargs)
        for alias in connections:  # Under ATOMIC_REQUESTS, a wait would hold a transaction open.
            view = transaction.non_atomic_requests(alias)(view)
        return view

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        bodies.check_declared_size(request._request)
        super().initial(request, *args, **kwargs)

    def handle_exception(self, exc: Exception) -> Response:
        told = errors.public(exc)
        error = told or APIException()
        response = Response(errors.body_of(error), error.status_code)
        if error.status_code == 401:
            response["WWW-Authenticate"] = "Bearer"
        if wait := getattr(error, "wait", None):
            response["Retry-After"] = str(wait)
        if error.status_code >= 500:
            request, said = self.request._request, response.reason_phrase
            log_response("%s: %s", said, request.path, response=response, request=request, exception=exc)
        return response

    def finalize_response(self, request: Request, response: Any, *args: Any, **kwargs: Any) -> Any:
        final: HttpResponseBase = super().finalize_response(request, response, *args, **kwargs)
        # A site-wide cache would otherwise give one token's answer to the next.
        final.headers.setdefault("Cache-Control", "private, no-store")
        return final
