"""Runs stock Spark with and without Bellows, and checks one against the other."""
