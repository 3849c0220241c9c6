"""The fleet beside its peers. docs/benchmarks.md gives each method and each configuration."""
