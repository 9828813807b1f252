import pytest


@pytest.fixture
def saved(tmp_path):
    return tmp_path / "box.snapshot"


@pytest.fixture
def value():
    """The value of a cell that must not fail."""

    def value(box, code):
        result = box.run_code(code)
        assert result.ok, result.error
        return result.value

    return value


@pytest.fixture
def carried(sandbox, saved, value):
    """A new sandbox with the state that the code made in another, and the reports of both steps."""

    def carried(code, **options):
        first, second = sandbox(**options), sandbox(**options)
        value(first, code)
        return second, first.snapshot(saved), second.restore(saved)

    return carried
