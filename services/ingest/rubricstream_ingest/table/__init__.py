"""Rows from a live audit table, in PostgreSQL or behind PostgREST."""
