"""Grades rows and finished sessions against the published rubrics."""
