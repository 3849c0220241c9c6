from django.contrib.auth.models import Group
from django.db import connection, transaction
from django.http import HttpResponse
from django.urls import path

from agentspaces_django import fleet
from tests.project.urls import urlpatterns

from .agents import Errand, Ticket


def file_ticket(request, name):
    """The row is written after the submit, so the agent finds it only if the task waits for the commit."""
    task = fleet.submit(Ticket(name=name), owner=request.user)
    Group.objects.create(name=name)
    if "fail" in request.GET:
        raise RuntimeError(f"Gave up on task {task.id}.")
    return HttpResponse(task.id)


@transaction.non_atomic_requests
def wait(request, on):
    Group.objects.exists()
    connection.close()
    return HttpResponse(fleet.chat("Wait").text if on == "model" else fleet.call(Errand(delegate=False), 60))


urlpatterns = [
    *urlpatterns,
    path("file/<name>/", file_ticket),
    path("wait/<on>/", wait),
    path("count/", lambda request: HttpResponse(Group.objects.count())),
]
