"""Statements that PostgreSQL gets as arrays give what SQLite's plain ones give."""

from sqlalchemy import BigInteger, Boolean, Column, Double, LargeBinary, MetaData, Table, Text, select

from rubricstream.store.sql import among, insert_all, insert_new, upsert

things = Table(
    "test_things",
    MetaData(),
    Column("key", BigInteger, primary_key=True),
    Column("name", Text),
    Column("share", Double),
    Column("open", Boolean),
    Column("body", LargeBinary),
)


def thing(key, name=None, share=None, is_open=None, body=None):
    return {"key": key, "name": name, "share": share, "open": is_open, "body": body}


def test_bulk_writes_with_nulls_mixed_numbers_and_repeated_keys_store_what_was_given(store):
    odd = thing(2**63 - 1, '{"NULL", é\\}', 1.5, True, b"\0\xff{")
    with store.write() as db:
        things.create(db)
        insert_all(db, things, [thing(1), thing(2)])
        insert_new(db, things, [thing(1, "ignored", 0), odd, thing(3, "NULL", 2, False, b"")])
        upsert(db, things, [{"key": 3, "share": 1}, {"key": 4, "share": 0.5}], add=["share"])
        upsert(db, things, [{"key": 4, "share": 1}, {"key": 4, "share": 1}], add=["share"])
        query = select(things).where(among(db, things.c.key, [1, 3, 4, 5, odd["key"]])).order_by(things.c.key)
        assert [*db.execute(query).mappings()] == [thing(1), thing(3, "NULL", 3, False, b""), thing(4, share=2.5), odd]
        assert not db.execute(select(things).where(among(db, things.c.key, []))).all()
