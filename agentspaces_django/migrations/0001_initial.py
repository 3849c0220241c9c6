import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import agentspaces_django.models.keys
import agentspaces_django.models.rules


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="AllowlistEntry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "group",
                    models.CharField(
                        default=agentspaces_django.models.rules.current_group, editable=False, max_length=100
                    ),
                ),
                (
                    "surface",
                    models.CharField(
                        choices=[
                            ("tools", "tools: offered to models by fleet.tools()"),
                            ("api", "api: started through the REST API"),
                            ("mcp", "mcp: exported to MCP clients"),
                            ("models", "models: served by the model endpoint"),
                        ],
                        help_text="Each has an allowlist of its own.",
                        max_length=16,
                    ),
                ),
                (
                    "name",
                    models.CharField(
                        help_text="peer/agent, peer/* or *. For models, a model's name or *.", max_length=301
                    ),
                ),
                (
                    "allowed",
                    models.BooleanField(
                        default=True, help_text="If not, it is excluded, whatever other rows say."
                    ),
                ),
                ("created", models.DateTimeField(auto_now_add=True)),
            ],
            options={
                "verbose_name_plural": "allowlist entries",
            },
        ),
        migrations.CreateModel(
            name="Budget",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "group",
                    models.CharField(
                        default=agentspaces_django.models.rules.current_group, editable=False, max_length=100
                    ),
                ),
                (
                    "scope",
                    models.CharField(
                        choices=[
                            ("group", "The whole group"),
                            ("agent", "An agent"),
                            ("owner", "An owner"),
                            ("tree", "A task, with all that it starts"),
                        ],
                        default="group",
                        max_length=8,
                    ),
                ),
                (
                    "subject",
                    models.CharField(
                        blank=True,
                        help_text="peer/agent, a user's primary key, or the id of a tree's first task. "
                        "Empty gives each of them a budget of this size.",
                        max_length=301,
                    ),
                ),
                (
                    "amount",
                    models.DecimalField(
                        decimal_places=4,
                        max_digits=15,
                        validators=[django.core.validators.MinValueValidator(0)],
                    ),
                ),
                (
                    "unit",
                    models.CharField(
                        choices=[("money", "Money"), ("tokens", "Tokens, input and output together")],
                        default="money",
                        max_length=8,
                    ),
                ),
                (
                    "period",
                    models.CharField(
                        choices=[
                            ("hour", "An hour"),
                            ("day", "A day"),
                            ("week", "A week, from Monday"),
                            ("month", "A month"),
                            ("total", "In total"),
                        ],
                        default="month",
                        help_text="A task's budget is always in total.",
                        max_length=8,
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="ConversationRecord",
            fields=[
                (
                    "digest",
                    models.CharField(editable=False, max_length=32, primary_key=True, serialize=False),
                ),
                ("group", models.CharField(max_length=100)),
                ("name", models.CharField(max_length=255, verbose_name="id")),
                (
                    "owner",
                    models.CharField(
                        blank=True, db_index=True, help_text="A user's primary key.", max_length=255
                    ),
                ),
                (
                    "agent",
                    models.CharField(
                        blank=True, help_text="The one that added the latest turn.", max_length=301
                    ),
                ),
                ("turns", models.PositiveIntegerField()),
                ("size", models.PositiveBigIntegerField(help_text="In bytes.")),
                ("created", models.DateTimeField()),
                ("updated", models.DateTimeField()),
                ("expires", models.DateTimeField(db_index=True)),
            ],
            options={
                "verbose_name": "conversation",
            },
        ),
        migrations.CreateModel(
            name="Fleet",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("group", models.CharField(max_length=100, unique=True)),
            ],
            options={
                "verbose_name": "console",
                "verbose_name_plural": "console",
                "permissions": [
                    ("read_payloads", "Can read inputs, results, prompts and error messages"),
                    ("operate", "Can retry, discard, cancel, pause, resume and drain"),
                    ("submit", "Can submit tasks from the console"),
                ],
                "default_permissions": ("view",),
            },
        ),
        migrations.CreateModel(
            name="OutboxEntry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("group", models.CharField(max_length=100)),
                ("entry_id", models.CharField(db_index=True, max_length=32)),
                ("envelope", models.BinaryField()),
                ("blob", models.BinaryField(default=b"")),
                ("owed", models.BooleanField()),
                ("digest", models.CharField(blank=True, max_length=32)),
                ("created", models.DateTimeField(auto_now_add=True)),
            ],
            options={
                "verbose_name_plural": "outbox entries",
            },
        ),
        migrations.CreateModel(
            name="Pause",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "group",
                    models.CharField(
                        default=agentspaces_django.models.rules.current_group, editable=False, max_length=100
                    ),
                ),
                (
                    "agent",
                    models.CharField(
                        blank=True, help_text="peer/agent. Empty means every agent.", max_length=301
                    ),
                ),
                ("space", models.CharField(blank=True, help_text="Empty means every space.", max_length=100)),
                (
                    "worker",
                    models.CharField(
                        blank=True,
                        help_text="A node id. If set, this drains that worker and pauses no other.",
                        max_length=64,
                    ),
                ),
                ("created", models.DateTimeField(auto_now_add=True)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Peer",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "name",
                    models.CharField(
                        help_text='Its AGENTSPACES["PEER"].',
                        max_length=100,
                        unique=True,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A\\w[\\w.\\-]*\\Z", "Use letters, digits, '_', '-' and '.'."
                            )
                        ],
                    ),
                ),
                (
                    "revoked",
                    models.BooleanField(
                        default=False,
                        help_text="Nothing that it has signed is accepted, and its workers stop.",
                    ),
                ),
                (
                    "token",
                    models.TextField(
                        blank=True, editable=False, help_text="What it last showed the authorizer."
                    ),
                ),
                ("created", models.DateTimeField(auto_now_add=True)),
            ],
            options={
                "default_permissions": ("add", "change", "view"),
            },
        ),
        migrations.CreateModel(
            name="Price",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "group",
                    models.CharField(
                        default=agentspaces_django.models.rules.current_group, editable=False, max_length=100
                    ),
                ),
                (
                    "model",
                    models.CharField(
                        help_text="The name that callers ask for. A final * matches any ending.",
                        max_length=200,
                    ),
                ),
                (
                    "provider",
                    models.CharField(blank=True, help_text="Empty means every provider.", max_length=100),
                ),
                (
                    "input",
                    models.DecimalField(
                        decimal_places=6,
                        help_text="For a million input tokens.",
                        max_digits=12,
                        validators=[django.core.validators.MinValueValidator(0)],
                    ),
                ),
                (
                    "cached_input",
                    models.DecimalField(
                        blank=True,
                        decimal_places=6,
                        help_text="For a million that were cached. Empty means as other input.",
                        max_digits=12,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(0)],
                    ),
                ),
                (
                    "output",
                    models.DecimalField(
                        decimal_places=6,
                        default=0,
                        help_text="For a million output tokens, reasoning included.",
                        max_digits=12,
                        validators=[django.core.validators.MinValueValidator(0)],
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Revision",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("token", models.CharField(max_length=32)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Secret",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "purpose",
                    models.CharField(
                        choices=[("content", "Content"), ("digest", "Digest"), ("signing", "Signing")],
                        max_length=16,
                    ),
                ),
                ("name", models.CharField(max_length=64, unique=True)),
                ("active_from", models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="UsageCursor",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("group", models.CharField(max_length=100, unique=True)),
                ("position", models.BigIntegerField(default=0)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="DocumentChange",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("group", models.CharField(max_length=100)),
                ("token", models.CharField(blank=True, max_length=32)),
                ("removed", models.JSONField(default=list)),
            ],
            options={
                "default_permissions": (),
                "indexes": [models.Index(fields=["group", "id"], name="agentspaces_change_order")],
                "constraints": [
                    models.UniqueConstraint(fields=("group", "token"), name="agentspaces_change_token")
                ],
            },
        ),
        migrations.CreateModel(
            name="Grant",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "group",
                    models.CharField(
                        default=agentspaces_django.models.rules.current_group, editable=False, max_length=100
                    ),
                ),
                (
                    "agent",
                    models.CharField(
                        blank=True,
                        help_text="One of the peer's agents. Empty means all of them, and its other code.",
                        max_length=200,
                    ),
                ),
                (
                    "operation",
                    models.CharField(
                        choices=[
                            ("space-write", "space-write: submit tasks and write entries"),
                            ("space-take", "space-take: take entries and answer them"),
                            ("vote", "vote: cast a ballot of its own"),
                            ("model-serve", "model-serve: answer model calls"),
                            ("connector-serve", "connector-serve: answer queries for data"),
                        ],
                        help_text="Agents need space-take to work, and space-write to submit or chain.",
                        max_length=32,
                    ),
                ),
                (
                    "scope",
                    models.CharField(
                        default="*", help_text="A space, model or asset. * means every one.", max_length=200
                    ),
                ),
                (
                    "expires",
                    models.DateTimeField(
                        blank=True,
                        help_text="Empty means never. Credential spaces count only grants that expire.",
                        null=True,
                    ),
                ),
                ("created", models.DateTimeField(auto_now_add=True)),
                (
                    "peer",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="grants",
                        to="agentspaces_django.peer",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="PeerKey",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "public_key",
                    models.CharField(
                        error_messages={"unique": "This key is already registered."},
                        help_text="Ed25519, in hexadecimal. The peer logs it while it waits for approval.",
                        max_length=64,
                        unique=True,
                        validators=[agentspaces_django.models.keys.validate_public_key],
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[("pending", "Pending"), ("approved", "Approved"), ("revoked", "Revoked")],
                        default="pending",
                        max_length=16,
                    ),
                ),
                ("created", models.DateTimeField(auto_now_add=True)),
                (
                    "peer",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="keys",
                        to="agentspaces_django.peer",
                    ),
                ),
                (
                    "secret",
                    models.OneToOneField(
                        blank=True,
                        editable=False,
                        help_text="Its private half, unless the peer has a PEER_KEY of its own.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        to="agentspaces_django.secret",
                    ),
                ),
            ],
            options={
                "default_permissions": ("add", "change", "view"),
            },
        ),
        migrations.CreateModel(
            name="SpaceRule",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "group",
                    models.CharField(
                        default=agentspaces_django.models.rules.current_group, editable=False, max_length=100
                    ),
                ),
                (
                    "name",
                    models.CharField(help_text="A space that some peer declares in SPACES.", max_length=100),
                ),
                (
                    "admission",
                    models.CharField(
                        choices=[
                            ("group", "Group: any active peer"),
                            ("allowlist", "Allowlist: only those with a grant"),
                            ("credential", "Credential: only those with a grant that expires"),
                            ("authorizer", "Authorizer: the AUTHORIZER class decides"),
                        ],
                        default="group",
                        help_text="Who may write to it and take from it.",
                        max_length=16,
                    ),
                ),
            ],
            options={
                "verbose_name": "space",
                "default_permissions": ("add", "change", "view"),
                "constraints": [
                    models.UniqueConstraint(fields=("group", "name"), name="agentspaces_one_rule_per_space")
                ],
            },
        ),
        migrations.CreateModel(
            name="StoredDocument",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("group", models.CharField(max_length=100)),
                ("key", models.CharField(max_length=255)),
                ("embedder", models.CharField(max_length=255)),
                ("metadata", models.JSONField()),
                ("vector", models.BinaryField()),
                ("text", models.TextField()),
            ],
            options={
                "default_permissions": (),
                "indexes": [
                    models.Index(fields=["group", "embedder", "id"], name="agentspaces_document_order")
                ],
                "constraints": [
                    models.UniqueConstraint(fields=("group", "key"), name="agentspaces_document_key")
                ],
            },
        ),
        migrations.CreateModel(
            name="Token",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.CharField(editable=False, max_length=64, unique=True)),
                (
                    "name",
                    models.CharField(
                        blank=True, help_text="What it is for, such as a script or a laptop.", max_length=100
                    ),
                ),
                ("created", models.DateTimeField(auto_now_add=True)),
                ("expires", models.DateTimeField(blank=True, help_text="Empty means never.", null=True)),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="agentspaces_tokens",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="UsageRollup",
            fields=[
                ("digest", models.CharField(max_length=32, primary_key=True, serialize=False)),
                ("group", models.CharField(max_length=100)),
                ("hour", models.BigIntegerField()),
                ("provider", models.CharField(max_length=100)),
                ("model", models.CharField(max_length=200)),
                ("peer", models.CharField(max_length=100)),
                ("agent", models.CharField(max_length=301)),
                ("owner", models.CharField(max_length=255)),
                ("tree", models.CharField(max_length=64)),
                ("calls", models.BigIntegerField(default=0)),
                ("input_tokens", models.BigIntegerField(default=0)),
                ("output_tokens", models.BigIntegerField(default=0)),
                ("cached_tokens", models.BigIntegerField(default=0)),
                ("reasoning_tokens", models.BigIntegerField(default=0)),
                ("estimated_calls", models.BigIntegerField(default=0)),
                ("unpriced_calls", models.BigIntegerField(default=0)),
                ("millionths", models.BigIntegerField(default=0)),
                ("trillionths", models.BigIntegerField(default=0)),
                ("position", models.BigIntegerField(default=0)),
            ],
            options={
                "verbose_name": "usage",
                "verbose_name_plural": "usage",
                "default_permissions": ("view",),
                "indexes": [
                    models.Index(fields=["group", "tree", "hour"], name="agentspaces_usage_by_tree"),
                    models.Index(fields=["group", "owner", "hour"], name="agentspaces_usage_by_owner"),
                ],
            },
        ),
        migrations.CreateModel(
            name="Wrapping",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("wrapped", models.TextField()),
                ("created", models.DateTimeField(auto_now_add=True)),
                (
                    "recipient",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        to="agentspaces_django.peerkey",
                    ),
                ),
                (
                    "secret",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="wrappings",
                        to="agentspaces_django.secret",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
    ]
