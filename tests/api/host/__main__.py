"""Serves the project with a worker, and writes where and as whom to call it into the file that is named."""

import json
import sys
import threading
from pathlib import Path

import django
from django.core.management import call_command


def main(ready):
    from django.test import Client

    from agentspaces_django.runtime.worker import Worker
    from agentspaces_django.trust import tokens
    from tests.api.agents import kitchen
    from tests.api.calling import allow, serving
    from tests.api.host.models import Member

    call_command("migrate", verbosity=0)
    member, stranger = (Member.objects.create(handle=handle) for handle in ["member", "stranger"])
    browser = Client()
    browser.force_login(member)
    allow("local/cook", "local/helper")
    kitchen()
    Worker("in-process", "in-process").start()
    with serving("asgi") as asgi, serving("wsgi") as wsgi:
        said = {
            "asgi": asgi,
            "wsgi": wsgi,
            "pk": str(member.pk),
            "session": browser.cookies["sessionid"].value,
        }
        said |= {each.handle: tokens.issue(each) for each in (member, stranger)}
        ready.with_suffix(".new").write_text(json.dumps(said))
        ready.with_suffix(".new").rename(ready)
        threading.Event().wait()


django.setup()
main(Path(sys.argv[1]))
