import pytest


@pytest.fixture
def value(box):
    """The value of a cell that must succeed."""

    def value(code, **inputs):
        result = box.run_code(code, inputs=inputs)
        assert result.ok, result
        return result.value

    return value
