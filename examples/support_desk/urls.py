from django.urls import path

from . import views

urlpatterns = [path("orders/<int:order_id>/tickets/", views.new_ticket)]
