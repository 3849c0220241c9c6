import json
import os
import re
import subprocess
from io import StringIO
from pathlib import Path

from django.core.management import call_command
from pydantic import BaseModel

from agentspaces_django import agent, take
from tests.api.calling import API

PAGE = (Path(__file__).parents[2] / "docs" / "api.md").read_text()


class Brief(BaseModel):
    topic: str


def test_the_examples_run(run, host, user, caller):
    @agent
    class Summarizer:
        @take
        def summarize(self, brief: Brief) -> str:
            return f"On {brief.topic}"

    setup, calls = re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)
    for command in re.findall(r"manage\.py ([\w ]+)", setup):
        call_command(*command.replace("admin", user.username).split(), stdout=(printed := StringIO()))
    run(Summarizer)
    env = {"PATH": os.environ["PATH"], "TOKEN": printed.getvalue().strip(), "API": f"http://{host}{API[:-1]}"}
    output = subprocess.run(["sh", "-ec", calls], env=env, capture_output=True, text=True, check=True).stdout
    card, waited, *events, result = filter(None, output.splitlines())

    assert json.loads(card)["agent"] == "local/summarizer"
    assert json.loads(waited)["result"] == json.loads(result) == "On tides"
    assert json.loads(events[-1].removeprefix("data: "))["type"] == "result"
    [error] = re.findall(r"```json\n(.*?)```", PAGE, re.DOTALL)
    assert caller(user).post("tasks/", json={"input": {}}).json() == json.loads(error)
