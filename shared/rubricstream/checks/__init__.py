"""Checks: items that code can decide."""
