"""`fumehood serve`: one more way in to `Sandbox` and `Gate`, for many tenants. None of it is public.

A request passes `front` (host, origin, size), then `access` (key, permission, quota, record), and only then
reaches a route. A route holds a `Visit`, whose scope bounds every query, and finds sandboxes in the `fleet`.
"""
