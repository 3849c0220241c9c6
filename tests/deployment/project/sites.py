import os
from pathlib import Path

from pydantic import BaseModel

from agentspaces_django import agent, current_take, fleet, take
from agentspaces_django.exceptions import LeaseLost, RedisUnavailable
from tests.support import until


class Survey(BaseModel):
    folder: str
    late: str  # What it writes first, once it may: a token and a step, or its result.


@agent
class Surveyor:
    @take(result_space=None)
    def survey(self, job: Survey) -> str:
        site, held = os.environ["TEST_SITE"], current_take()
        stem = Path(job.folder, f"{site}-{job.late}")
        stem.with_suffix(".started").touch()
        until(Path(job.folder, f"{site}.go").exists, 110)
        stem.with_suffix(".writing").touch()
        if job.late == "result":
            return site
        while True:
            try:
                held.emit_token(site)
                return fleet.step(os.getenv, "TEST_SITE")
            except RedisUnavailable:
                continue
            except LeaseLost:
                stem.with_suffix(".refused").touch()
                raise
