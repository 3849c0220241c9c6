"""How well and how quickly agents are found. Run it with `python -m benchmarks.discovery`."""
