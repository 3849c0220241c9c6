from agentspaces_django import bridge
from tests.project.tasks import record

bridge.publish(record)
