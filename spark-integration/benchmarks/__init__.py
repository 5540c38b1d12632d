"""The project's own benchmark suites for `bellows.compare`. They are not in the wheel."""
