"""Generates the list of third-party licences."""
