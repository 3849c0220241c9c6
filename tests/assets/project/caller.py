"""Makes 25 identical fetches at once, on threads or on an event loop, and prints their rows."""

import asyncio
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import django

from tests.support import until


def main(folder, how):
    django.setup()
    from agentspaces_django import fleet

    async def on_a_loop():
        return await asyncio.gather(*(fleet.afetch("readings", folder=folder) for _ in range(25)))

    fleet.assets()
    Path(folder, f"ready-{how}").touch()
    until(Path(folder, "go").exists, 60)
    if how == "loop":
        print(json.dumps(asyncio.run(on_a_loop())))
    else:
        with ThreadPoolExecutor(25) as pool:
            print(json.dumps(list(pool.map(lambda _: fleet.fetch("readings", folder=folder), range(25)))))


if __name__ == "__main__":
    main(*sys.argv[1:])
