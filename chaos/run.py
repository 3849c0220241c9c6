"""One run, from the first job to the audit. Django must be set up before this is imported."""

import json
import sys
import time
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from random import Random

from agentspaces_django.testing import RedisServer

from . import audit, leftovers, trail
from .caller import Caller, jobs
from .docket import Docket
from .faults import Fault, Plan, schedule, strike, targets
from .hosts import Host
from .report import report

# On a slow machine the run takes longer, instead of building a backlog that outlasts the faults.
MOST_OPEN = 300
# A task counts as stuck once no other has ended for this long.
PATIENCE = 90.0
# Retention is enforced by heartbeats and housekeeping, which take their turns.
ALLOWANCE = 5.0


class Run:
    def __init__(self, options: Namespace, hosts: list[Host], redis: RedisServer) -> None:
        self._options = options
        self._hosts = hosts
        self._redis = redis
        self._caller = Caller(jobs(Random(f"{options.seed} jobs"), options.tasks), options.retention)
        self._docket = Docket(Random(f"{options.seed} cases"), options.retention)
        self._faults: list[Fault] = []
        self._findings = audit.Findings()
        self._next_job = time.monotonic()

    def perform(self, directory: Path) -> tuple[str, bool]:
        """The report, and whether every check passed."""
        options, caller, findings = self._options, self._caller, self._findings
        for number, plan in enumerate(schedule(Random(f"{options.seed} faults"), options.faults), 1):
            self._inflict(plan, number * options.tasks // (options.faults + 1))
            if number % 10 == 0:
                print(
                    f"{number} faults, {len(caller.sent):,} tasks, {len(caller.open)} open", file=sys.stderr
                )
        (directory / "faults.json").write_text(json.dumps(self._faults))
        self._until(lambda: not (caller.unsent or caller.open))
        findings.add(
            audit.LOST, *(f"{job.name}: the run stalled before it was sent" for job in caller.unsent)
        )
        self._until(lambda: self._docket.settled)
        self._docket.close_shops()
        self._wait_out_retention()
        for host in self._hosts:
            host.terminate()
        for host in self._hosts:
            host.worker.stop()
            findings.add(audit.WORKERS, *host.problems)

        keys, left = leftovers.survey(self._redis.client, workers_run=False)
        findings.add(audit.LEFT, *left)
        if (orphans := keys[leftovers.ORPHANS]) > leftovers.ORPHANS_OF_A_FAULT * len(self._faults):
            findings.add(
                audit.LEFT, f"{orphans} large payloads have no entry, which the faults cannot explain"
            )
        marks = trail.read()
        audit.check_calls(findings, marks, self._faults)
        audit.check_keys(findings, marks)
        audit.check_results(findings, marks, caller.sent, caller.receipts)
        self._docket.check(findings)
        return report(findings, marks, self._faults, self._hosts, keys), not any(findings.violations.values())

    def _inflict(self, plan: Plan, after_jobs: int) -> None:
        """Faults keep step with the jobs, so that there is work in flight for the last of them too."""
        caller = self._caller
        # The jobs wait with it for workers to come back, and then start again in time to load them.
        self._until(lambda: len(caller.sent) >= after_jobs - self._options.rate * 0.75)
        self._until(lambda: bool(targets(self._hosts)), feed=False)

        def landed() -> bool:
            if fault := len(caller.sent) >= after_jobs and strike(plan, self._hosts, self._redis):
                self._faults.append(fault)
            return bool(fault) or not (caller.unsent or caller.open)

        before = len(self._faults)
        self._until(landed)
        if len(self._faults) == before:
            self._findings.add(audit.IDLE, f"{plan.kind}: give the run more tasks for each fault")

    def _until(self, condition: Callable[[], bool], *, feed: bool = True) -> None:
        while not condition() and time.monotonic() - self._last_news < PATIENCE:
            self._tend(feed=feed)

    @property
    def _last_news(self) -> float:
        return max(self._caller.last_ending, self._docket.last_news)

    def _tend(self, *, feed: bool = False) -> None:
        caller, now = self._caller, time.monotonic()
        self._next_job = max(self._next_job, now - 0.5)
        while feed and caller.unsent and len(caller.open) < MOST_OPEN and self._next_job <= now:
            caller.submit()
            self._next_job += 1 / self._options.rate
        caller.tend()
        self._docket.keep_up(len(caller.sent))
        for host in self._hosts:
            host.tend()
        time.sleep(0.02)

    def _wait_out_retention(self) -> None:
        caller = self._caller
        due = self._last_news + self._options.retention
        while caller.reviewing or time.monotonic() < due:
            self._tend()
        while (
            leftovers.survey(self._redis.client, workers_run=True)[1] and time.monotonic() < due + ALLOWANCE
        ):
            self._tend()
