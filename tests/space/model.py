"""What the space should do, in as few words as possible."""

from dataclasses import dataclass, field

ATTEMPTS = 3
OPEN = ("queued", "delayed", "running")


@dataclass(eq=False)
class Entry:
    id: str
    n: int
    tags: dict
    state: str = "queued"
    holder: object = None
    attempt: int = 1
    spent: int = 0
    taken: bool = False
    result: object = None
    outputs: list = field(default_factory=list)
    journal: dict = field(default_factory=dict)

    @property
    def status(self):
        return "queued" if self.state == "delayed" else self.state

    def take(self, holder):
        self.state, self.holder, self.taken = "running", holder, True

    def leave(self, state):
        self.state, self.holder = state, None

    def spend(self, then="queued", *, last=False):
        self.attempt, self.spent = self.attempt + 1, self.spent + 1
        self.leave("failed" if last or self.spent == ATTEMPTS else then)

    def complete(self, result, outputs):
        self.result, self.outputs = result, outputs
        self.leave("done")

    def cancel(self):
        """What has been done with its outputs is cancelled too."""
        for output in self.outputs:
            if output.taken:
                output.cancel()
        was_open = self.state in OPEN
        if was_open:
            self.leave("cancelled")
        return was_open


class Space:
    def __init__(self):
        self.entries = []  # Oldest first.
        self.keys = {}

    def add(self, id, n, tags):
        self.entries.append(Entry(id, n, tags))
        return self.entries[-1]

    def retry(self, entry, fresh):
        """A dead letter goes to the back."""
        if entry.state != "failed":
            return False
        entry.state, entry.spent, entry.journal = "queued", 0, {} if fresh else entry.journal
        self.entries.remove(entry)
        self.entries.append(entry)
        return True

    def matching(self, states, least=None, tags=None):
        return [
            each
            for each in self.entries
            if each.state in states and each.n >= (least or 0) and (tags or {}).items() <= each.tags.items()
        ]
