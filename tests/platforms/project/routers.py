"""The router that the deployment page gives."""

from tests.docs.pages import page

[_block] = [each for each in page("docs/deployment.md").blocks if "class FleetRouter" in each.code]
exec(_block.code)
