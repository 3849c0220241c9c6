import json

from pydantic import BaseModel

from agentspaces_django import agent, current_take, take
from agentspaces_django.models import AllowlistEntry

TRADES = {
    "translator": "Translates documents between languages.",
    "forecaster": "Forecasts the weather for a city.",
    "bookkeeper": "Records invoices and reconciles payments.",
    "proofreader": "Corrects spelling and grammar.",
}


class Job(BaseModel):
    text: str = ""


def worker(name, description, entry=Job):
    def work(self, job: entry) -> dict:
        return {"by": name, "owner": current_take().owner}

    cls = type(f"Agent_{name}", (), {"work": take(result_space=None)(work)})
    return agent(name=name, description=description)(cls)


def trades():
    return [worker(*each) for each in TRADES.items()]


def allow(name, surface="tools", allowed=True):
    return AllowlistEntry.objects.create(surface=surface, name=name, allowed=allowed)


def ask(tools, name, /, **arguments):
    return json.loads(tools.call(name, json.dumps(arguments)))


def offered(request):
    return [each["function"]["name"] for each in request.get("tools", ())]


def answered(request):
    return json.loads(request["messages"][-1]["content"])


class Topics:
    """An embedder that knows three subjects, and notes what it is asked."""

    identity = "topics/1"
    asked = []
    trouble = None
    words = (("translat", "french"), ("weather", "umbrella"), ("invoice", "owe"))

    def embed(self, texts):
        if Topics.trouble and "\n" in texts[0]:
            Topics.trouble()
        Topics.asked += texts
        return [[sum(map(text.lower().count, subject)) for subject in self.words] for text in texts]


class OtherTopics(Topics):
    identity = "topics/2"
    words = Topics.words[::-1]


def cards_embedded():
    return [text.partition(":")[0] for text in Topics.asked if "\n" in text]
