"""The first format. New stores are made from the table definitions, so nothing leads up to it."""

revision = "0001"
down_revision = None
