"""Migrates every database, and prints how to call the site as its owner."""

import json

import django
from django.conf import settings
from django.core.management import call_command
from django.db import connections


def main():
    from django.contrib.auth.models import Group, User
    from django.test import Client

    from agentspaces_django.models import AllowlistEntry
    from agentspaces_django.trust import tokens

    for alias in settings.DATABASES:
        call_command("migrate", database=alias, verbosity=0)
    leaver, owner = User.objects.create_user("leaver"), User.objects.create_superuser("owner")
    tokens.issue(leaver)
    leaver.delete()
    Group.objects.create(name="tides")
    for surface, name in [("api", "local/clerk"), ("mcp", "local/clerk"), ("models", "scripted")]:
        AllowlistEntry.objects.create(surface=surface, name=name)
    browser = Client()
    browser.force_login(owner)
    said = {"token": tokens.issue(owner), "session": browser.cookies["sessionid"].value}
    tables = {each.alias: each.introspection.table_names() for each in connections.all()}
    print(json.dumps({**said, "tables": tables}))


django.setup()
main()
