"""Agents that only `benchmarks.wide` runs. BENCH_CROWD says how many there are of the crowd."""

import os

from benchmarks.fleet.agents import aecho, declare

RARE = "rare"

declare("picky", aecho, where=f"text = {RARE}")
for _number in range(int(os.environ.get("BENCH_CROWD", "0"))):
    declare(f"crowd{_number}", aecho)
