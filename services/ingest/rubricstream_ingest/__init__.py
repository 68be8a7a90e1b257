"""Reads, validates and redacts audit rows, and packs them into batches."""
