from django.urls import include, path
from drf_spectacular.settings import spectacular_settings
from rest_framework.renderers import JSONRenderer
from rest_framework.response import Response
from rest_framework.views import APIView


class Title(APIView):
    renderer_classes = [JSONRenderer]
    versioning_class = None

    def get(self, request):
        return Response(spectacular_settings.TITLE)


urlpatterns = [
    path("agentspaces/", include("agentspaces_django.urls")),
    path("title/", Title.as_view()),
]
