import pytest

from decision_ledger.rows import Row, RowFile, UnreadableFile


@pytest.fixture
def saved(tmp_path):
    """Saves text (as UTF-8) or bytes, and opens the file."""

    def save(content, name="rows.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return RowFile(path, **options)

    return save


@pytest.fixture
def read(saved):
    """Row number to its value, or to "bad: " and the reason."""

    def read(*args, **options):
        rows = saved(*args, **options)
        return {row.number: row.value if isinstance(row, Row) else f"bad: {row.reason}" for row in rows}

    return read


@pytest.fixture
def refusal(saved):
    """The message of a file that is refused before any row. Tests mark private text with the word "secret"."""

    def refusal(*args, **options):
        with pytest.raises(UnreadableFile) as caught:
            saved(*args, **options)
        message = str(caught.value).split(": ", 1)[1]
        assert "secret" not in message.lower()
        assert "\n" not in message
        return message

    return refusal
