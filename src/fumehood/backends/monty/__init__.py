"""pydantic-monty's interpreter. A `runner` drives it, and `saved` is the form that a paused run takes."""
