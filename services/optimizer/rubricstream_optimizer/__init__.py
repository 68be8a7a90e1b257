"""Runs budgeted jobs that improve published rubrics."""
