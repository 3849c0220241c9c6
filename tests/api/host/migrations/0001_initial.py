import uuid

from django.db import migrations, models


class Migration(migrations.Migration):
    operations = [
        migrations.CreateModel(
            "Member",
            [
                ("uid", models.UUIDField(primary_key=True, default=uuid.uuid4)),
                ("handle", models.CharField(max_length=20, unique=True)),
                ("password", models.CharField(max_length=128)),
                ("last_login", models.DateTimeField(blank=True, null=True)),
            ],
        )
    ]
