import re

from agentspaces_django.testing.replies import Json

from . import asked, structured


def reply(request: Json) -> str:
    """The skimmer takes the figure after "Total", and the others the last one."""
    system, invoice = asked(request)
    pattern = r"Total (\d+\.\d\d)" if "'total'" in system else r"\d+\.\d\d"
    return structured(re.findall(pattern, invoice)[-1])
