"""The project's own benchmarks. They are suites for `bellows.compare`, outside the wheel."""
