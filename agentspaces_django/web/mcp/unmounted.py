"""What answers at MCP's address when the request has reached Django, which cannot serve it."""

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, JsonResponse
from django.views.decorators.csrf import csrf_exempt

from .errors import body_of


@csrf_exempt
@login_not_required
def view(request: HttpRequest) -> JsonResponse:
    said = (
        "MCP over HTTP needs ASGI. In asgi.py, set `application = agentspaces_django.asgi.application("
        "get_asgi_application())`, run that with a server such as uvicorn, and connect to /agentspaces/mcp. "
        "Or use stdio: `manage.py fleet mcp USER`."
    )
    return JsonResponse(body_of(said, 501), status=501)
