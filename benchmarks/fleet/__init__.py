"""The Django project of the side-by-side, wide and soak benchmarks."""
