from agentspaces_django.testing.replies import Json

ANSWERS = {
    "capital": "Paris.",
    "log": "Forty calm days, with nothing sighted.",
    "story": "The keeper lit the lamp for forty years, and on the last night a ship blinked back.",
}


def reply(request: Json) -> str:
    prompt = request["messages"][-1]["content"]
    return next(answer for word, answer in ANSWERS.items() if word in prompt)
