"""Settings and key files, as people really write them."""

import pytest

from bitexact_runtime.errors import SetupError
from bitexact_runtime.keyfiles import load_capture_key, load_host_key, new_key, read_key
from bitexact_runtime.settings import Settings, load_settings


def test_variables_are_read_leniently_where_their_meaning_is_clear(monkeypatch):
    for name, value in {
        "TRUSTED_KEYS": " a+1+x, b+2+y\nc ",
        "DATABASE_URL": "postgres+asyncpg://u@127.0.0.1/db?sslmode=require",
        "NATS_URL": "",
        "LOG_LEVEL": "DEBUG",
    }.items():
        monkeypatch.setenv(f"BITEXACT_{name}", value)
    settings = load_settings()

    assert settings.trusted_keys == ["a+1+x", "b+2+y", "c"]
    assert settings.database_url == "postgresql://u@127.0.0.1/db?sslmode=require"
    assert (settings.nats_url, settings.log_level) == (None, "debug")


@pytest.mark.parametrize("wait", ["0", "-1", "nan", "inf", "5s"])
def test_a_wait_must_be_a_positive_number(monkeypatch, wait):
    monkeypatch.setenv("BITEXACT_SEAL_WAIT_S", wait)
    with pytest.raises(SetupError, match="BITEXACT_SEAL_WAIT_S"):
        load_settings()


def test_a_key_file_that_an_editor_saved_is_the_same_key(tmp_path):
    key, file = new_key("pod-1"), tmp_path / "key"
    file.write_bytes(f"\ufeff\r\n {key.secret_text()} \r\n\r\n".encode())
    assert read_key(file).public == key.public


def test_a_default_key_is_made_once_and_a_named_file_never(tmp_path):
    assert load_host_key(Settings()).public == load_host_key(Settings()).public
    assert load_capture_key(Settings()) == load_capture_key(Settings())
    with pytest.raises(SetupError, match="cannot read"):
        load_host_key(Settings(host_key_file=tmp_path / "mistyped"))


def test_a_damaged_or_weak_key_is_named_and_not_quoted(tmp_path):
    file = tmp_path / "key"
    file.write_text(new_key("pod-1").secret_text().replace("pod-1", "pod-2"))
    with pytest.raises(SetupError, match="id does not match") as raised:
        read_key(file)
    assert file.read_text()[-20:] not in str(raised.value)

    file.write_text("short")
    with pytest.raises(SetupError, match="32"):
        load_capture_key(Settings(capture_key_file=file))
