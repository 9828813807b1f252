"""The built-in policies, written as documents and checked like any other.

Every chain of `extends` ends at one of them. An agent's preset is laid over `standard`, as a file would be.
"""

CREDENTIAL_STORES = (
    # Keys and passwords.
    "~/.ssh",
    "~/.gnupg",
    "~/.netrc",
    "~/.password-store",
    "~/.pki",
    "~/.local/share/keyrings",
    "~/.local/share/kwalletd",
    "~/.config/op",
    "~/.config/sops",
    "~/.vault-token",
    "~/Library/Keychains",
    # Clouds and clusters.
    "~/.aws",
    "~/.azure",
    "~/.oci",
    "~/.kube",
    "~/.s3cfg",
    "~/.config/gcloud",
    "~/.config/doctl",
    "~/.config/rclone",
    "~/.docker/config.json",
    "~/.config/containers/auth.json",
    "~/.terraform.d/credentials.tfrc.json",
    # Source hosts and package registries.
    "~/.git-credentials",
    "~/.config/git/credentials",
    "~/.config/gh",
    "~/.config/glab-cli",
    "~/.npmrc",
    "~/.pypirc",
    "~/.cargo/credentials",
    "~/.cargo/credentials.toml",
    "~/.gem/credentials",
    "~/.m2/settings.xml",
    "~/.gradle/gradle.properties",
    "~/.cache/huggingface/token",
    "~/.cache/huggingface/stored_tokens",
    # Databases.
    "~/.pgpass",
    "~/.my.cnf",
    # Browsers and mail, whose profiles hold cookies and saved passwords.
    "~/.mozilla",
    "~/.config/mozilla",
    "~/.thunderbird",
    "~/.config/google-chrome",
    "~/.config/chromium",
    "~/.config/microsoft-edge",
    "~/.config/BraveSoftware",
    "~/snap/firefox",
    "~/snap/chromium",
    "~/.var/app/org.mozilla.firefox",
    "~/Library/Application Support/Firefox",
    "~/Library/Application Support/Google/Chrome",
)

# Only the calls that a conversation needs. The rest of each API stores files, runs batches and manages keys.
_ANTHROPIC, _OPENAI = "api.anthropic.com:443", "api.openai.com:443"
AGENTS: dict[str, dict[str, dict[str, object]]] = {
    "claude-code": {
        "files": {"cache": ["~/.claude"]},
        "env": {
            "set": {
                "CLAUDE_CONFIG_DIR": "/home/user/.claude",  # Or ~/.claude.json would lie outside the cache.
                "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
                "DISABLE_AUTOUPDATER": "1",
            }
        },
        "network": {
            "allow": [
                {
                    "host": _ANTHROPIC,
                    "methods": ["POST"],
                    "paths": ["/v1/messages", "/v1/messages/count_tokens"],
                },
            ]
        },
        # Claude Code asks about each new ANTHROPIC_API_KEY, and every sandbox has a new placeholder.
        "secrets": {"ANTHROPIC_AUTH_TOKEN": {"from": "env:ANTHROPIC_API_KEY", "hosts": [_ANTHROPIC]}},
    },
    "codex": {
        "files": {"cache": ["~/.codex"]},
        "network": {
            "allow": [
                {"host": _OPENAI, "methods": ["POST"], "paths": ["/v1/responses", "/v1/responses/compact"]},
                {"host": _OPENAI, "methods": ["GET"], "paths": ["/v1/responses", "/v1/models"]},
            ]
        },
        "secrets": {"CODEX_API_KEY": {"from": "env:OPENAI_API_KEY", "hosts": [_OPENAI]}},
    },
}

DOCUMENTS: dict[str, dict[str, dict[str, object]]] = {
    "untrusted": {
        "files": {"workspace": "read", "exec_tmp": False, "toolchains": False, "protect": True},
        "limits": {
            "time": "30s",
            "memory": "512MB",
            "cpus": 1,
            "processes": 64,
            "disk": "100MB",
            "output": "10MB",
        },
        "approvals": {"tiers": dict.fromkeys("1234", "deny")},
    },
    "standard": {"limits": {"memory": "8GB", "processes": 4096, "disk": "10GB", "output": "16MB"}},
    "trusted": {
        "files": {"write": ["~"], "deny": CREDENTIAL_STORES},
        "network": {"allow": ["*:*"]},
        "commands": {"destructive": "ask"},
    },
    **AGENTS,
}

PRESETS = tuple(DOCUMENTS)
DEFAULT = "standard"

# Choosing this preset is asking for its restrictions. The others only supply defaults.
STATING = ("untrusted",)
