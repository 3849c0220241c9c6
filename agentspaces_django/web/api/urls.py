from django.urls import path, re_path

from ..lazy import View


def _view(name: str) -> View:
    return View(f"{__package__}.{name}")


urlpatterns = [
    path("agents/", _view("views.Agents"), name="agents"),
    path("agents/<path:agent>/", _view("views.Agent"), name="agent"),
    path("tasks/", _view("views.Tasks"), name="tasks"),
    path("tasks/<str:id>/", _view("views.TaskState"), name="task"),
    path("tasks/<str:id>/result/", _view("views.Result"), name="result"),
    path("tasks/<str:id>/cancel/", _view("views.Cancel"), name="cancel"),
    path("tasks/<str:id>/events/", _view("views.Events"), name="events"),
    path("usage/", _view("usage.OwnUsage"), name="usage"),
    path("health/", _view("observing.Health"), name="health"),
    path("metrics/", _view("observing.Metrics"), name="metrics"),
    path("schema/", _view("views.Schema"), name="schema"),
    re_path("", _view("views.Nowhere")),
]
