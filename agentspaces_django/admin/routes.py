"""The console's pages. Their views are named, not imported, as every command loads the admin's URLs."""

from typing import NamedTuple


class Page(NamedTuple):
    """A view under `admin`, for staff who have `permission`. With `tab`, every page links to it."""

    route: str
    name: str
    view: str
    permission: str = "view_fleet"
    tab: str | None = None
    order: int = 100


PAGES = [
    Page("pause/", "pause", "console.actions.pause", permission="operate"),
    Page("resume/", "resume", "console.actions.resume", permission="operate"),
    Page("drain/", "drain", "console.actions.drain", permission="operate"),
    Page("undrain/", "undrain", "console.actions.undrain", permission="operate"),
    Page("", "changelist", "console.overview.overview", tab="Overview", order=0),
    Page("task-action/", "task_action", "tasks.actions.act", permission="operate"),
    Page(
        "conversations/", "conversations", "tasks.conversations.conversations", tab="Conversations", order=40
    ),
    Page("conversations/<str:digest>/", "conversation", "tasks.conversations.conversation"),
    Page(
        "conversations/<str:digest>/erase/",
        "conversation_erase",
        "tasks.conversations.erase",
        permission="operate",
    ),
    Page("dead-letters/", "dead_letters", "tasks.dead_letters.dead_letters", tab="Dead letters", order=30),
    Page("tasks/<str:task_id>/", "task", "tasks.detail.task"),
    Page("tasks/", "tasks", "tasks.lists.tasks", tab="Tasks", order=20),
    Page("submit/", "submit", "tasks.submitting.submit", permission="submit", tab="Submit", order=50),
    Page("usage/", "usage", "usage.page.usage_page", permission="view_usagerollup", tab="Usage", order=60),
    Page("usage/export/", "usage_export", "usage.page.export", permission="view_usagerollup"),
    Page("may/", "may", "access.may.may", permission="view_grant", tab="Access", order=80),
]
