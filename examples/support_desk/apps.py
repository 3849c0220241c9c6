from django.apps import AppConfig


class SupportDeskConfig(AppConfig):
    name = "examples.support_desk"
    default_auto_field = "django.db.models.BigAutoField"
