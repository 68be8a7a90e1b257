"""The store: SQLite or PostgreSQL behind one set of queries. Each module holds its tables and their queries."""

from rubricstream.store.database import Store

__all__ = ["Store"]
