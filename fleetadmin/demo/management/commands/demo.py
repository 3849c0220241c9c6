from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand, CommandError

from agentspaces_django import fleet
from agentspaces_django.durations import seconds

from ...agents import EXAMPLE, Question
from ...bill import bill
from ...local import Interrupted, LocalFleet, local_fleet
from ...takeover import Takeover
from ...transcript import Transcript
from ...views import QuestionSerializer


class Command(BaseCommand):
    help = "Runs three agents on a private Redis, and kills a worker mid-task to show the takeover."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("request", nargs="?", default=EXAMPLE, help=f"By default, {EXAMPLE!r}.")
        parser.add_argument("--timeout", type=duration, default="5m", help="How long the task may take (5m).")

    def handle(self, *args: Any, request: str, timeout: float, **options: Any) -> None:
        given = QuestionSerializer(data={"text": request})
        if not given.is_valid():
            raise CommandError(f"The request is refused. {given.errors['text'][0]}")
        try:
            with local_fleet("demo", self._report, fresh=True) as local:
                self._run(Question(**given.validated_data), local, timeout)
        except Interrupted as stop:
            message = f"Stopped by {stop.signal.name}, with all that it had started."
            raise CommandError(message, returncode=128 + stop.signal) from None
        self._report("Stopped the workers and Redis.")

    def _run(self, question: Question, local: LocalFleet, timeout: float) -> None:
        self._report(f"Request  {question.text}\n\n")
        transcript, task = Transcript(self.stdout), fleet.submit(question)
        takeover = Takeover(task.id, local.workers, transcript)
        try:
            for event in task.events(children=True, timeout=timeout):
                transcript.show(event)
                takeover.see(event)
        finally:
            transcript.end_line()
        task.result()  # Raises the cause, if it failed.
        if takeover.seconds is None:
            self._report("\nThe task is done. It ended before a kill could interrupt it.")
        else:
            self._report("\nThe task is done, although its first worker was killed.")
        if local.model:
            self._report(bill(local.model))

    def _report(self, line: str) -> None:
        self.stdout.write(line)
        self.stdout.flush()


def duration(text: str) -> float:
    return seconds(text, "--timeout")
