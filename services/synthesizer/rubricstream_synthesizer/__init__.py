"""Writes draft rubrics from a snapshot."""
