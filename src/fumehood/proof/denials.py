"""Where an entry of `files.deny` can match, whatever files there are."""

import os
from fnmatch import fnmatchcase
from pathlib import PurePath

from fumehood.policy.paths import absolute


def bears_on(entry: str, folder: str, workspace: str) -> bool:
    """Whether it could hide a real folder or anything in it. It errs towards yes."""
    named = absolute(entry, workspace)
    return any(_meets(pattern, folder) for pattern in (named, os.path.realpath(named)))


def _meets(pattern: str, folder: str) -> bool:
    for part, name in zip(PurePath(pattern).parts, PurePath(folder).parts, strict=False):
        if part == "**":
            break
        if part != name and not fnmatchcase(name, part.replace("[^", "[!")):
            return False
    return True
