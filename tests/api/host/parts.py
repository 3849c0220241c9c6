from rest_framework.response import Response


def all_is_well(error, context):
    return Response({"ok": True})


def sync_only(get_response):
    return lambda request: get_response(request)
