"""Each way in which a system is run, and the measures at which that way is its best."""

from dataclasses import dataclass, field

from benchmarks.work import AGENTS_AT_ONCE

ASYNC, DEF = "Fleet, `async def`", "Fleet, `def`"
OURS = (ASYNC, DEF)
PER_TOKEN, ONE_LOOP = "Channels, `async_to_sync` for each token", "Channels, one event loop"


@dataclass(frozen=True)
class Setup:
    column: str
    label: str
    system: str  # The module in `benchmarks.systems`.
    kind: str  # The task.
    worker: str = ""  # The arguments of `python`.
    env: dict[str, str] = field(default_factory=dict)
    # The measures that it is used for. With --every-setup, it is tried at all those of its section.
    best_at: str = ""

    def __str__(self) -> str:
        return f"{self.column} ({self.label})" if self.label else self.column


def _fleet(kind: str, best_at: str) -> list[Setup]:
    worker = "-m celery -A workers worker --concurrency 1"
    return [
        Setup(column, "", "agentspaces", prefix + kind, worker, best_at=best_at)
        for column, prefix in [(ASYNC, "a"), (DEF, "")]
    ]


def _celery(kind: str, pool: str, concurrency: int = 1, prefetch: int = 128, best_at: str = "") -> Setup:
    worker = _celery_worker("celery", pool, concurrency, prefetch)
    return Setup("Celery", f"{pool} {concurrency}", "celery", kind, worker, best_at=best_at)


def _celery_worker(module: str, pool: str, concurrency: int, prefetch: int) -> str:
    return (
        f"-m celery -A benchmarks.systems.{module} worker --pool {pool} --concurrency {concurrency} "
        f"--prefetch-multiplier {prefetch} --without-heartbeat --without-mingle --without-gossip"
    )


def _dramatiq(kind: str, threads: int, gevent: bool = False, best_at: str = "", **tuning: int) -> Setup:
    program = "-m gevent.monkey --module dramatiq" if gevent else "-m dramatiq"
    worker = f"{program} benchmarks.systems.dramatiq --processes 1 --threads {threads}"
    label = ", ".join(
        [f"{'gevent' if gevent else 'threads'} {threads}", *(f"{k} {v}" for k, v in tuning.items())]
    )
    env = {f"dramatiq_{name}": str(value) for name, value in tuning.items()}
    return Setup("Dramatiq", label, "dramatiq", kind, worker, env, best_at)


def _taskiq(kind: str, tasks: int, prefetch: int = 0, poll: float = 0.001, best_at: str = "") -> Setup:
    worker = (
        "-m taskiq worker benchmarks.systems.taskiq:broker --workers 1 --log-level WARNING --no-parse "
        f"--max-async-tasks {tasks} --max-prefetch {prefetch}"
    )
    return Setup(
        "Taskiq",
        f"{kind}, {tasks} at once, polled at {poll} s",
        "taskiq",
        kind,
        worker,
        {"BENCH_POLL": str(poll)},
        best_at,
    )


def _dbos(kind: str, concurrency: int, poll: float, best_at: str = "") -> Setup:
    worker = f"-m benchmarks.systems.dbos {kind} {concurrency} {poll}"
    label = f"{kind}, {concurrency or 'all'} at once, polls at {poll} s"
    return Setup("DBOS", label, "dbos", kind, worker, best_at=best_at)


QUEUE = [
    *_fleet("echo", "drain calls"),
    _celery("echo", "solo", best_at="drain calls"),
    _celery("echo", "prefork"),
    _celery("echo", "gevent", 100, 4),
    _dramatiq("echo", 8),
    _dramatiq("echo", 1, queue_prefetch=1000, best_at="drain"),
    _dramatiq("echo", 8, queue_prefetch=1000),
    _dramatiq("echo", 8, gevent=True, queue_prefetch=1000),
    _dramatiq("echo", 1, worker_timeout=2, best_at="calls"),
    _taskiq("aecho", 100, 100),
    _taskiq("aecho", 16, 100, poll=0, best_at="drain calls"),
    _taskiq("echo", 100, 100),
    _dbos("echo", 100, 0.01),
    _dbos("echo", 0, 0.001, best_at="drain calls"),
    _dbos("aecho", 100, 0.01),
    _dbos("aecho", 0, 0.001),
]
WAITS = [
    *_fleet("wait", "waits"),
    _celery("wait", "gevent", 1000, 4, best_at="waits"),
    _celery("wait", "threads", 1000, 4, best_at="waits"),
    _dramatiq("wait", 1000, gevent=True),
    _dramatiq("wait", 1000, gevent=True, worker_timeout=200, best_at="waits"),
    _taskiq("await", 1000, 1000, best_at="waits"),
    _dbos("await", 0, 0.01, best_at="waits"),
    _dbos("wait", 0, 0.01),
]
# Those that take long come first, and are left waiting while the others are measured.
RESTART = [
    _celery("stall", "prefork", 1, 4, best_at="restart"),
    _dramatiq("stall", 8, best_at="restart"),
    _taskiq("astall", 100, best_at="restart"),
    _dbos("stall", 0, 1.0, best_at="restart"),
    *_fleet("stall", "restart"),
]
AGENT = [
    *_fleet("converse", "agent"),
    _dbos("converse", AGENTS_AT_ONCE, 0.01),
    _dbos("aconverse", AGENTS_AT_ONCE, 0.01, best_at="agent"),
    Setup("LangGraph", "async", "langgraph", "aconverse", best_at="agent"),
    Setup("LangGraph", "threads", "langgraph", "converse"),
]
_STREAMER = _celery_worker("channels", "solo", 1, 128)
TOKENS = [
    *_fleet("stream", "tokens"),
    Setup(PER_TOKEN, "", "channels", "stream", _STREAMER, best_at="tokens"),
    Setup(ONE_LOOP, "", "channels", "astream", _STREAMER, best_at="tokens"),
]
