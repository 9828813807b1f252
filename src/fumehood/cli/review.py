"""`fumehood review`: show what a sandbox changed, and apply all, some or none of it."""

from fumehood.sandbox.review import Review


def after_run(review: Review, *, as_json: bool) -> dict[str, object]:
    """Ask the user, if there is one to ask. Returns what `run --json` says under "review"."""
    return {"id": review.id}


def main(argv: list[str]) -> int:
    return 0
