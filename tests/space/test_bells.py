from pydantic import BaseModel

from agentspaces_django import fleet


class Knock(BaseModel):
    pass


def test_watching_a_task_leaves_no_key_that_outlasts_it(configure, shared_redis):
    configure(RETENTION={"RESULTS": 30})
    space = fleet.space("work")
    task = space.write(Knock())
    space.take(Knock).complete()
    assert [event.type for event in task.events()] == ["started", "result"]
    lives = [shared_redis.client.pttl(key) for key in shared_redis.client.keys(f"*{task.id}")]
    assert lives and all(0 < life <= 30_000 for life in lives)
