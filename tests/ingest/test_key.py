from pathlib import Path

import pytest

from rubricstream.errors import SetupError
from rubricstream.intake.redaction import Redactor
from rubricstream.settings import load_settings
from rubricstream.store.keys import check_key, keys

KEY_FILE = Path(".rubricstream/redaction.key")


def stand_in(**options):
    return Redactor(load_settings(**options)).redact("jane@example.com")


def test_redacting_without_a_key_writes_nothing():
    assert stand_in() == stand_in()
    assert list(Path().iterdir()) == []


def test_new_store_gets_a_private_key_file_and_keeps_only_its_fingerprint(store):
    passing = stand_in()
    check_key(store, load_settings())
    check_key(store, load_settings())
    assert list(KEY_FILE.parent.iterdir()) == [KEY_FILE]
    assert KEY_FILE.stat().st_mode & 0o777 == 0o600
    assert stand_in() == stand_in(redaction_key=KEY_FILE.read_text()) != passing
    with store.read() as db:
        assert KEY_FILE.read_text().strip() not in str(db.execute(keys.select()).all())


def test_start_with_another_key_is_refused(store):
    check_key(store, load_settings(redaction_key="a" * 16), replicated=True)
    with pytest.raises(SetupError, match="another key"):
        check_key(store, load_settings(redaction_key="b" * 16), replicated=True)


def test_start_after_the_key_file_is_lost_is_refused_and_makes_no_new_one(store):
    check_key(store, load_settings())
    KEY_FILE.unlink()
    with pytest.raises(SetupError, match="another key"):
        check_key(store, load_settings())
    assert not KEY_FILE.exists()


def test_replica_without_a_given_key_is_refused(store):
    with pytest.raises(SetupError, match="RUBRICSTREAM_REDACTION_KEY"):
        check_key(store, load_settings(), replicated=True)
