from agentspaces_django.agents.declarations import declared


def apart(cls):
    """Classes from one factory share a path, and the next would replace this one."""
    declared[f"{cls.__qualname__}.{id(cls)}"] = declared.pop(f"{cls.__module__}.{cls.__qualname__}")
    return cls


def stop(worker):
    worker.drain(5)
    worker.join()
