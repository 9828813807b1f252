"""Sandboxes on a fumehood server. `messages` describes the protocol, and `server.remote` is its other end."""
