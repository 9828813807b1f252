"""Sandboxes as programs use them.

The logic is written once and does no I/O: `link` is the protocol, `core` the path that every action takes,
and `commands`, `cells`, `files` and `transfer` the actions. They are generators that yield what they need
done (`steps`). Two drivers do it, one on the caller's thread and one on asyncio, each with its classes.
"""
