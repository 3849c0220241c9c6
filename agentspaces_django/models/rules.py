"""What operators decide. Each row belongs to one group."""

from typing import Any

from django.core.exceptions import ValidationError
from django.db import models, router, transaction

from ..conf import settings
from ..exceptions import InvalidInput
from ..space.names import check_name
from .keys import Peer
from .revision import Revising


def current_group() -> str:
    return settings().group


def _check(name: str, what: str, field: str | None = None) -> None:
    try:
        check_name(name, what)
    except InvalidInput as error:
        raise ValidationError({field: str(error)} if field else str(error)) from None


class Fleet(Revising):
    """A group whose rules have been started. It also carries the console's permissions."""

    group = models.CharField(max_length=100, unique=True)

    class Meta:
        verbose_name = verbose_name_plural = "console"
        default_permissions = ("view",)
        permissions = [
            ("read_payloads", "Can read inputs, results, prompts and error messages"),
            ("operate", "Can retry, discard, cancel, pause, resume and drain"),
            ("submit", "Can submit tasks from the console"),
        ]

    def __str__(self) -> str:
        return self.group

    @classmethod
    def start(cls, group: str) -> None:
        """Gives a group its first rules, once, so that deleting them never brings them back."""
        using = router.db_for_write(cls)
        if not cls.objects.using(using).filter(group=group).exists():
            with transaction.atomic(using):
                if cls.objects.using(using).get_or_create(group=group)[1]:
                    AllowlistEntry.objects.using(using).get_or_create(
                        group=group, surface=Surface.TOOLS, name="*"
                    )


class Rule(Revising):
    group = models.CharField(max_length=100, default=current_group, editable=False)

    class Meta:
        abstract = True

    def save(self, *args: Any, **kwargs: Any) -> None:
        Fleet.start(self.group)
        super().save(*args, **kwargs)

    def _refuse_twin(self, message: str, **same: Any) -> None:
        others = type(self).objects.filter(group=self.group, **same).exclude(pk=self.pk)
        if others.exists():
            raise ValidationError(message)


class Admission(models.TextChoices):
    GROUP = "group", "Group: any active peer"
    ALLOWLIST = "allowlist", "Allowlist: only those with a grant"
    CREDENTIAL = "credential", "Credential: only those with a grant that expires"
    AUTHORIZER = "authorizer", "Authorizer: the AUTHORIZER class decides"


class SpaceRule(Rule):
    """A space that has no row admits the group."""

    name = models.CharField(max_length=100, help_text="A space that some peer declares in SPACES.")
    admission = models.CharField(
        max_length=16,
        choices=Admission,
        default=Admission.GROUP,
        help_text="Who may write to it and take from it.",
    )

    class Meta:
        verbose_name = "space"
        default_permissions = ("add", "change", "view")
        constraints = [
            models.UniqueConstraint(fields=["group", "name"], name="agentspaces_one_rule_per_space")
        ]

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        if self.name:
            _check(self.name, "space", "name")
            self._refuse_twin(
                f"Space {self.name!r} already has its admission. Change that one.", name=self.name
            )


class Operation(models.TextChoices):
    WRITE = "space-write", "space-write: submit tasks and write entries"
    TAKE = "space-take", "space-take: take entries and answer them"
    VOTE = "vote", "vote: cast a ballot of its own"
    MODEL_SERVE = "model-serve", "model-serve: answer model calls"
    CONNECTOR_SERVE = "connector-serve", "connector-serve: answer queries for data"


SPACE_OPERATIONS = (Operation.WRITE, Operation.TAKE)


class Grant(Rule):
    peer = models.ForeignKey(Peer, models.CASCADE, related_name="grants")
    agent = models.CharField(
        max_length=200,
        blank=True,
        help_text="One of the peer's agents. Empty means all of them, and its other code.",
    )
    operation = models.CharField(
        max_length=32,
        choices=Operation,
        help_text="Agents need space-take to work, and space-write to submit or chain.",
    )
    scope = models.CharField(
        max_length=200, default="*", help_text="A space, model or asset. * means every one."
    )
    expires = models.DateTimeField(
        null=True,
        blank=True,
        help_text="Empty means never. Credential spaces count only grants that expire.",
    )
    created = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return f"{self.operation} on {self.scope} for {self.subject}"

    @property
    def subject(self) -> str:
        return f"{self.peer.name}/{self.agent}" if self.agent else self.peer.name

    def clean(self) -> None:
        if self.agent:
            _check(self.agent, "agent")
        if self.operation in SPACE_OPERATIONS and self.scope != "*":
            _check(self.scope, "space", "scope")
        if self.peer_id and self.operation:
            self._refuse_twin(
                f"There is already a grant of {self}. Change that one.",
                peer=self.peer,
                agent=self.agent,
                operation=self.operation,
                scope=self.scope,
            )


class Surface(models.TextChoices):
    TOOLS = "tools", "tools: offered to models by fleet.tools()"
    API = "api", "api: started through the REST API"
    MCP = "mcp", "mcp: exported to MCP clients"
    MODELS = "models", "models: served by the model endpoint"


class AllowlistEntry(Rule):
    surface = models.CharField(max_length=16, choices=Surface, help_text="Each has an allowlist of its own.")
    name = models.CharField(
        max_length=301, help_text="peer/agent, peer/* or *. For models, a model's name or *."
    )
    allowed = models.BooleanField(default=True, help_text="If not, it is excluded, whatever other rows say.")
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        verbose_name_plural = "allowlist entries"

    def __str__(self) -> str:
        return f"{'allow' if self.allowed else 'exclude'} {self.name} for {self.surface}"

    def clean(self) -> None:
        if not (self.surface and self.name):
            return
        peer, slash, agent = self.name.partition("/")
        if self.surface != Surface.MODELS and self.name != "*":
            if not slash:
                raise ValidationError({"name": f"{self.name!r} is not peer/agent, peer/* or *."})
            _check(peer, "peer", "name")
            if agent != "*":
                _check(agent, "agent", "name")
        elif "*" in self.name and self.name != "*" and agent != "*":
            raise ValidationError({"name": "* stands for a whole name, or for all that follows the first /."})
        self._refuse_twin(
            f"The {self.surface} allowlist already has a row for {self.name}. Change that one.",
            surface=self.surface,
            name=self.name,
        )


class Pause(Rule):
    """Handlers that match take no new work. What they hold finishes."""

    agent = models.CharField(max_length=301, blank=True, help_text="peer/agent. Empty means every agent.")
    space = models.CharField(max_length=100, blank=True, help_text="Empty means every space.")
    # As a rule, a drain also binds pool processes that start later. It lapses with the id, on a restart.
    worker = models.CharField(
        max_length=64, blank=True, help_text="A node id. If set, this drains that worker and pauses no other."
    )
    created = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        if self.worker:
            return f"drain of worker {self.worker}"
        return f"pause of {self.agent or 'every agent'} in {self.space or 'every space'}"

    def clean(self) -> None:
        if self.worker and (self.agent or self.space):
            raise ValidationError({"worker": "A drain covers the whole worker. Give no agent or space."})
        if self.agent:
            peer, _, agent = self.agent.partition("/")
            _check(peer, "peer", "agent")
            _check(agent, "agent", "agent")
        if self.space:
            _check(self.space, "space", "space")
