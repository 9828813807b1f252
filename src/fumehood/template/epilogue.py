"""What is left to do on the host when a sandbox's owner dies without closing it: a file, then a command."""

import os


def is_due(epilogue: tuple[str, ...]) -> bool:
    """An owner that closes its sandbox removes the file."""
    return bool(epilogue) and os.path.exists(epilogue[0])


def perform(epilogue: tuple[str, ...]) -> None:
    """Call this once every process of the sandbox has ended."""
    if is_due(epilogue):
        try:
            os.waitpid(os.posix_spawn(epilogue[1], epilogue[1:], os.environ), 0)
        except OSError:
            return  # The file stays, for the next start to find.
