"""What the server keeps: rows in SQLite or PostgreSQL."""
