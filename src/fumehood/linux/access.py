"""Landlock's access rights, apart from its calls, so that a rule can be written without loading ctypes."""

EXECUTE, WRITE_FILE, READ_FILE, READ_DIR = 1, 2, 4, 8
MAKE_SOCK, REFER, TRUNCATE = 1 << 9, 1 << 13, 1 << 14
READ = EXECUTE | READ_FILE | READ_DIR
READ_AND_WRITE_FILES = READ_FILE | WRITE_FILE | TRUNCATE
ALL = (1 << 15) - 1

LEAST_ABI = 2
"""Under ABI 1 no file can move between folders, which breaks ordinary work."""
SCOPING_ABI = 6
"""From this one on, Landlock keeps signals inside."""
