from django.contrib.auth.decorators import login_required
from django.forms import modelform_factory
from django.http import HttpRequest, JsonResponse
from django.shortcuts import get_object_or_404
from django.views.decorators.http import require_POST

from .models import Order, Ticket
from .tickets import open_ticket

TicketForm = modelform_factory(Ticket, fields=["text"])


@require_POST
@login_required
def new_ticket(request: HttpRequest, order_id: int) -> JsonResponse:
    order = get_object_or_404(Order, pk=order_id, customer=request.user)
    form = TicketForm(request.POST)
    if not form.is_valid():
        return JsonResponse(form.errors, status=400)
    ticket = open_ticket(order, form.cleaned_data["text"])
    return JsonResponse({"ticket": ticket.pk, "watch": f"/agentspaces/ws/tasks/{ticket.task}/"}, status=201)
