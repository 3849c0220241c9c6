from django.contrib import admin
from django.contrib.auth.views import LoginView, LogoutView
from django.urls import include, path

from .demo import views

urlpatterns = [
    path("", views.console, name="console"),
    path("ask/", views.Ask.as_view(), name="ask"),
    path("login/", LoginView.as_view(template_name="demo/login.html"), name="login"),
    path("logout/", LogoutView.as_view(), name="logout"),
    path("admin/", admin.site.urls),
    path("agentspaces/", include("agentspaces_django.urls")),
]
