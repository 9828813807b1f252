"""Which parts of an installation a sandbox may see. These are allow lists: what is not named stays hidden.

That leaves out `etc` (npmrc, conda's activation scripts), `conda-meta` (saved variables), `pip.conf`,
`.condarc`, Maven's `settings.xml`, and the receipts of pipx and uv, which quote index URLs.
"""

PROGRAM_FOLDERS = ("bin", "sbin", "shims", "condabin")
"""One of these on PATH is shown whole. Of a folder with another name, only the programs are."""

COMMON = "bin sbin lib lib64 libexec include share"
CONDA = f"""{COMMON} condabin compiler_compat etc/fonts go plugins ssl/cacert.pem ssl/openssl.cnf targets
    x86_64-conda-linux-gnu aarch64-conda-linux-gnu"""
PROJECT = ""
PROJECT_MARKS = (".git", ".hg", ".env", "package.json", "pyproject.toml", "Gemfile", "Cargo.toml", "go.mod")

LAYOUTS = (
    # The names that mark a layout, and its parts. The first match counts. "x/*" is a store of installations.
    ("pyvenv.cfg", f"{COMMON} pyvenv.cfg"),
    ("conda-meta", CONDA),
    ("shims versions", "bin libexec shims plugins pyenv.d rbenv.d nodenv.d version versions/*"),
    ("release lib", f"{COMMON} release jmods jre conf/security conf/logging.properties"),  # A JDK.
    ("boot conf", "bin boot lib conf/logging"),  # Maven.
    ("VERSION pkg src api", "bin lib pkg src VERSION go.env"),  # Go.
    *((mark, PROJECT) for mark in PROJECT_MARKS),
    ("envs", f"{COMMON} envs/*"),  # A Python with pyenv-virtualenv's environments.
    ("", COMMON),
)

HARMLESS = frozenset(f"{COMMON} pyvenv.cfg man BUILD CACHEDIR.TAG .gitignore .lock .temp".split())
"""A store whose installations hold nothing else is shown whole: one mount, in place of four for each."""

HOMES = (
    # A manager's variable, its default, the program that must be on PATH, and its parts. Managed Pythons
    # need no program: a workspace's own environment may rest on one, and its links cannot be asked.
    ("PYENV_ROOT", "{home}/.pyenv", "", "versions/*"),
    ("UV_PYTHON_INSTALL_DIR", "{data}/uv/python", "", "*"),
    ("RUSTUP_HOME", "{home}/.rustup", "rustup", "toolchains settings.toml update-hashes"),
)
PREFIX_VARIABLES = ("VIRTUAL_ENV", "CONDA_PREFIX", "JAVA_HOME", "GOROOT")
CHOICE_VARIABLES = ("PYENV_VERSION", "RUSTUP_TOOLCHAIN")

SETTINGS = (
    # Debian keeps these parts of a program in /etc, in folders whose names start so.
    ("java", "java-", "security logging.properties net.properties"),
    ("mvn", "maven", "m2.conf logging"),
)
