"""The page, and the endpoint that it submits to."""

from typing import Any

from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from rest_framework import serializers, status
from rest_framework.authentication import SessionAuthentication
from rest_framework.parsers import FormParser
from rest_framework.permissions import IsAuthenticated
from rest_framework.renderers import JSONRenderer
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from agentspaces_django import fleet
from agentspaces_django.conf import settings
from agentspaces_django.exceptions import RedisUnavailable, SpaceFull

from .agents import EXAMPLE, MAX_QUESTION, Question


@login_required
def console(request: HttpRequest) -> HttpResponse:
    context = {"example": EXAMPLE, "max_length": MAX_QUESTION, "model": settings().model}
    return render(request, "demo/console.html", context)


class QuestionSerializer(serializers.Serializer[Any]):
    text = serializers.CharField(max_length=MAX_QUESTION)


class Ask(APIView):
    """Submits a question to the orchestrator, as a task that only its sender may watch."""

    authentication_classes = [SessionAuthentication]
    permission_classes = [IsAuthenticated]
    parser_classes = [FormParser]
    renderer_classes = [JSONRenderer]

    def post(self, request: Request) -> Response:
        given = QuestionSerializer(data=request.data)
        given.is_valid(raise_exception=True)
        try:
            task = fleet.submit(Question(**given.validated_data), owner=request.user)
        except (RedisUnavailable, SpaceFull) as error:
            return Response({"detail": str(error)}, status.HTTP_503_SERVICE_UNAVAILABLE)
        return Response({"id": task.id}, status.HTTP_202_ACCEPTED)
