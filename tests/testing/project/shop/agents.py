from pydantic import BaseModel

from agentspaces_django import agent, fleet, take

from .models import Note, notes

client = fleet.openai()


class Question(BaseModel):
    text: str


class Errand(BaseModel):
    pass


def write(text: str) -> int:
    Note.objects.create(text=text)
    return Note.objects.count()


async def count() -> int:
    return await Note.objects.acount()


@agent(description="Reads the notes")
class Reader:
    @take(result_space=None)
    def read(self, question: Question) -> str:
        return f"{question.text}: {', '.join(notes())}"
