"""The variables that make an innocent command run something else."""

import re

from fumehood.gate.commands.model import Reading

DECLARING = ("export", "declare", "typeset", "local", "readonly")
_HARMLESS = re.compile(
    r"GIT_(AUTHOR|COMMITTER)_(NAME|EMAIL|DATE)|GIT_TERMINAL_PROMPT|NODE_ENV"
    r"|PYTHON(UNBUFFERED|DONTWRITEBYTECODE|HASHSEED|UTF8|IOENCODING)"
)
_COMMANDS = r"(?i:\w*(PAGER|EDITOR|ASKPASS|BROWSER|_COMMAND|_CMD|_RSH))|VISUAL|GIT_SSH|GIT_EXTERNAL_DIFF"
HOLDS_COMMAND = re.compile(_COMMANDS)
SILENCES = re.compile(r"(GIT_|GH_)?PAGER=(cat)?|GIT_EDITOR=true")
_POISONS = tuple(
    (re.compile(pattern), why)
    for pattern, why in (
        (r"(LD|DYLD)_\w+|GLIBC_TUNABLES|OPENSSL_\w+", "loads code into every program"),
        (r"\w*PATH|EXECIGNORE|\w*LIB", "chooses where programs and libraries are found"),
        (
            r"BASH\w*(%%|\(\))?|ENV|SHELLOPTS|PS[0-4]|IFS|GLOBIGNORE|POSIXLY_CORRECT|ZDOTDIR|TEXTDOMAIN\w*",
            "changes what the shell runs",
        ),
        (r"__fumehood_\w*", "belongs to the shell that runs cells"),
        (r"S?RANDOM|OPTIND|HISTCMD|SECONDS|MAILCHECK", "is arithmetic, which can hide a command"),
        (_COMMANDS + r"|\w*SHELL|LESS\w*|CC|CXX|CPP|LD|AR|AS|\w*_WRAPPER", "names a program to run"),
        (
            r"\w*HOME|XDG_\w+|\w*CONFIG\w*|(?i:\w+_config_\w+)|[A-Z_]*[^_]RC|KRB5\w+",
            "chooses settings, which can name programs",
        ),
        (r"\w*(OPTIONS|OPTS?|FLAGS)|MAKE\w*|ZIP|GZIP", "adds options, which can name programs"),
        (
            r"(GIT|SSH|NODE|YARN|PNPM|BUN|DENO|PIP|UV|PYTEST|CARGO|RUSTUP|GEM|BUNDLE|LUA|DOTNET|CMAKE)_\w+"
            r"|(PYTHON|PERL|RUBY|RUSTC|RUSTDOC|PHP)\w*|GO(ENV|ROOT|TOOLCHAIN|PROXY|CACHEPROG)",
            "can make its tool load or run other code",
        ),
    )
)


def note(name: str, reading: Reading) -> None:
    """Record that the line sets or unsets this variable."""
    if len(name) > 200 or not re.fullmatch(r"[\w.-]+", name, re.A):
        reading.opaque(name, "this is not the plain name of a variable, and could hide a command")
    elif not _HARMLESS.fullmatch(name):
        for pattern, why in _POISONS:
            if pattern.fullmatch(name):
                reading.opaque(f"{name}=", f"{name} {why}", key=f"{name}=")
                return
