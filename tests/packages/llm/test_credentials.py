import pytest

from dsh.core import ConfigError, Home
from dsh.credentials import Credentials


@pytest.fixture
def credentials(as_user):
    return Credentials(Home())


def test_the_nearest_source_wins(credentials, user, monkeypatch):
    assert credentials.get("KEY") is None
    user.write(user.dsh_home / ".env", "KEY=home")
    assert credentials.get("KEY") == "home"
    user.write(".env", b'\xef\xbb\xbfexport KEY="workspace"\r\n')
    assert credentials.get("KEY") == "workspace"
    credentials.store("KEY", "stored")
    assert (credentials.get("KEY"), credentials.path.stat().st_mode & 0o777) == ("stored", 0o600)
    monkeypatch.setenv("KEY", "variable\n")
    assert credentials.get("KEY") == "variable"


def test_a_file_from_windows_reads_the_same(credentials, user):
    user.write(credentials.path, '\ufeffversion: "1"\r\nKEY: "k" # mine\r\n'.encode())
    assert credentials.get("KEY") == "k"


@pytest.mark.parametrize(
    "text",
    [
        "KEY=secret",
        "KEY:secret",
        "KEY: “secret”",
        "KEY: [secret]",
        "KEY: 'secret",
        "KEY: secret\nKEY: secret2",
        "KEY: *secret",
        "KEY: !secret x",
        "KEY: !!int secret",
        "version: 2\nKEY: secret",
    ],
)
def test_a_mistake_is_explained_without_quoting_the_key(credentials, user, text):
    user.write(credentials.path, text)
    with pytest.raises(ConfigError) as caught:
        credentials.require("KEY")
    assert "secret" not in str(caught.value)
