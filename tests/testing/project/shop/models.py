from django.db import models


class Note(models.Model):
    text = models.CharField(max_length=100, unique=True)

    def __str__(self):
        return self.text


def notes():
    return [each.text for each in Note.objects.order_by("pk")]
