"""The audit log: a keyed hash chain of JSON lines. Importing this package loads the writer alone."""

from fumehood.audit.writer import Log, open_log

__all__ = ["Log", "open_log"]
