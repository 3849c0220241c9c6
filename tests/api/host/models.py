import uuid

from django.contrib.auth.base_user import AbstractBaseUser
from django.db import models


class Member(AbstractBaseUser):
    USERNAME_FIELD = "handle"

    uid = models.UUIDField(primary_key=True, default=uuid.uuid4)
    handle = models.CharField(max_length=20, unique=True)
