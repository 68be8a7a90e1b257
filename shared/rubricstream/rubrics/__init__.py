"""Rubrics: their format, text, files and differences."""
