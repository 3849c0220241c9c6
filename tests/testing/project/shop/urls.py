from django.http import HttpResponse
from django.urls import path

from agentspaces_django import fleet

from .agents import Question
from .models import Note


def later(request):
    Note.objects.create(text="from the view")
    return HttpResponse(fleet.submit(Question(text="later")).id)


async def now(request):
    return HttpResponse(await fleet.acall(Question(text="now"), timeout=10))


now._non_atomic_requests = {"default"}
urlpatterns = [path("later", later), path("now", now)]
