"""TO BE WRITTEN."""

from fumehood.server import access

router = access.router()
