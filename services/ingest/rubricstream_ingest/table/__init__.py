"""Rows from a live audit table, in PostgreSQL or behind PostgREST."""

from rubricstream_ingest.table.reading import TableFollower, read_table

__all__ = ["TableFollower", "read_table"]
