from django.urls import path, re_path

from . import observing, usage, views

urlpatterns = [
    path("agents/", views.Agents.as_view(), name="agents"),
    path("agents/<path:agent>/", views.Agent.as_view(), name="agent"),
    path("tasks/", views.Tasks.as_view(), name="tasks"),
    path("tasks/<str:id>/", views.TaskState.as_view(), name="task"),
    path("tasks/<str:id>/result/", views.Result.as_view(), name="result"),
    path("tasks/<str:id>/cancel/", views.Cancel.as_view(), name="cancel"),
    path("tasks/<str:id>/events/", views.Events.as_view(), name="events"),
    path("usage/", usage.OwnUsage.as_view(), name="usage"),
    path("health/", observing.Health.as_view(), name="health"),
    path("metrics/", observing.Metrics.as_view(), name="metrics"),
    path("schema/", views.Schema.as_view(), name="schema"),
    re_path("", views.Nowhere.as_view()),
]
