"""Destructive commands that can be told by their words.

A pattern is a program and then terms, each a regular expression for one whole word. Every term must match
some argument, in any order, and one that starts with `!` must match none. `-abc` also counts as `-a`, `-b`
and `-c`, and `--name=value` as `--name` and `value`. `git push` is written `git-push`.
"""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple


class Danger(NamedTuple):
    name: str
    why: str


_FORCE = "-f|--fo(r(ce?)?)?"
_DOCKER = "docker|podman|nerdctl|docker-compose|podman-compose|crictl|buildah"
_REMOVING = "(delete|destroy|remove|rm|del|purge|terminate|drop|wipe)"
_CLOUDS = (
    "aws|gcloud|az|doctl|oci|ibmcloud|hcloud|linode-cli|openstack|scw|aliyun|eksctl|kops|kind|minikube|k3d"
    "|fly|flyctl|heroku|vercel|netlify|firebase|wrangler|supabase|railway|sam|copilot|bq|gsutil|s3cmd|s5cmd"
)
_PATTERNS: dict[Danger, tuple[str, ...]] = {
    Danger("shred", "it overwrites files so that they cannot be recovered"): (
        "shred|srm|wipe|scrub|nwipe|sfill|sdelete",
    ),
    Danger("mirror-delete", "it deletes whatever the source does not have"): (
        r"rsync --del(ete.*)? !-n|--dry-run",
        "rclone sync|purge|delete|deletefile|cleanup !-n|--dry-run",
    ),
    Danger("disk", "it formats, repartitions or wipes a disk"): (
        r"mkfs(\..*)?|mke2fs|mkswap|mkdosfs|mkntfs|mkexfatfs|newfs.*|blkdiscard|cfdisk|flashrom|flash_erase",
        "wipefs -a|--all|-o|--offset",
        "fdisk|sfdisk|gdisk|sgdisk|parted !-l|--list|--dump|--print|-p",
        "sgdisk -[Zzod]|--zap.*|--clear|--delete",
        "badblocks -w",
        "hdparm --security-erase.*|--trim-sector.*|--write-sector|--make-bad-sector|--dco-restore",
        "nvme format|sanitize|delete-ns|write-zeroes",
        "cryptsetup luksFormat|luksErase|erase|luksKillSlot|luksRemoveKey",
        "diskutil (?i:erase.*|zeroDisk|randomDisk|secureErase|partitionDisk|reformat|delete.*)",
    ),
    Danger("volume", "it destroys a volume, a snapshot or a backup"): (
        "lvremove|vgremove|pvremove|lvreduce|pvcreate",
        "lvm lvremove|vgremove|pvremove",
        "zfs|zpool destroy|rollback|labelclear",
        "btrfs delete|del|remove",
        "mdadm --zero-superblock|--stop|-S|--create|-C|--fail|--remove",
        "dmsetup remove.*|wipe_table",
        "restic|borg|tmutil|snapper|timeshift|velero|ceph|rbd forget|prune|(--)?delete.*|rm|purge",
        "umount -a|--all|/",
        "swapoff -a|--all",
        "mount / .*remount,ro|.*ro,remount",
    ),
    Danger("git-discard", "it throws away work that is not committed"): (
        "git-reset --h(a(rd?)?)?|--merge",
        "git-clean !-n|--dry-run|-i|--interactive",
        rf"git-checkout {_FORCE}|--|\./?|\*|:/",
        f"git-switch {_FORCE}|--discard-changes",
        "git-restore !-S|--staged",
        "git-restore -W|--worktree",
        "git-stash drop|clear",
        f"git-rm|git-checkout-index {_FORCE} !--cached",
        r"git-rm -r \.|\* !--cached",
        f"git-worktree|git-submodule remove|deinit {_FORCE}",
        "git-read-tree --reset -u",
        "hg purge|strip|--clean|-C",
        "hg|svn revert --all|-R|--recursive",
    ),
    Danger("git-history", "it rewrites or deletes history"): (
        rf"git-push {_FORCE}|--force-w.*|--mi(r(r(or?)?)?)?|-d|--de(l(e(te?)?)?)?|--prune"
        "|[+:].+ !-n|--dry-run",
        "git-branch -D|-M",
        f"git-branch {_FORCE}",
        "git-tag -d|--delete",
        "git-filter-branch|git-filter-repo|git-prune|bfg",
        "git-reflog expire|delete|drop",
        "git-gc --prune now|all",
        "git-update-ref -d",
    ),
    Danger("unpublish", "it deletes something that others depend on"): (
        "gh|glab|hub delete|delete-asset|DELETE|-XDELETE",
        "npm|pnpm|yarn unpublish",
        "cargo|gem yank",
        "curl (?i:(-X)?DELETE) -X|--request",
        "http|https|xh|wget DELETE",
    ),
    Danger("database", "it drops or resets a database"): (
        "dropdb|dropuser|pg_dropcluster|pg_resetwal",
        "mysqladmin|mariadb-admin drop|shutdown",
        "pg_restore --clean|-c",
        "mongorestore|mongoimport --drop",
        "rails|rake|artisan|php|sequelize(-cli)?|knex|mix|typeorm|bundle|npm|yarn|pnpm"
        r" db:(drop|reset|purge|wipe|truncate_all|schema:load).*"
        r"|migrate:(fresh|reset|refresh)|ecto\.(drop|reset)"
        "|(doctrine:)?(schema|database):drop",
        r"python[0-9.]*|django-admin|manage\.py flush|reset_db",
        "prisma|supabase|wp reset|--force-reset|--accept-data-loss|drop",
        "flyway|liquibase clean|drop-?[aA]ll",
        "alembic downgrade base",
        "etcdctl|consul|vault|nomad del|delete|destroy|disable|-purge",
        r"kafka-topics(\.sh)? --delete",
        "rabbitmqctl (force_)?reset|purge_queue|delete_.*",
        "(redis|valkey)-cli (?i:del|unlink)",
    ),
    Danger("containers", "it deletes containers, machines, images or their data"): (
        f"{_DOCKER} prune",
        f"{_DOCKER} rm|rmi|remove|kill|leave|stop {_FORCE}|-a|--all|-v|[$`{{].*",
        f"{_DOCKER} volume|stack|service|secret|system|machine rm|remove|reset",
        f"{_DOCKER} down -v|--volumes|--rmi",
        "kubectl|oc|k3s|microk8s delete|drain !--dry-run|can-i",
        "kubectl|oc replace|apply --force|--prune",
        "kubectl|oc scale --replicas 0",
        "helm|helmfile|argocd|flux uninstall|delete|del|un|destroy",
        "kubeadm|talosctl reset",
        "virsh|vagrant|lxc|incus|multipass|qm|pct|vboxmanage"
        " destroy|undefine|delete|purge|vol-delete|--delete",
    ),
    Danger("cloud", "it deletes cloud resources or stored objects"): (
        f"{_CLOUDS} (batch-|[a-z-]+:)?{_REMOVING}([-:].*)?|rb|pg:reset"
        "|deregister-.*|schedule-key-deletion|close-account",
        "aws sync --delete",
        "gsutil|gcloud rsync -d|--delete-unmatched-destination-objects",
        "azcopy|mc rm|rb|remove",
        "terraform|tofu|terragrunt|pulumi|cdk|cdktf destroy|-destroy|down|rm|delete !plan",
        "terraform|tofu|terragrunt apply --?auto-approve",
        "serverless|sls remove",
        "aws-nuke|cloud-nuke",
    ),
    Danger("power", "it shuts down or restarts the machine"): (
        "reboot|halt|poweroff|kexec",
        "shutdown !-c",
        "init|telinit [016sS]",
        "systemctl|loginctl poweroff|reboot|halt|kexec|suspend|hibernate"
        "|rescue|emergency|isolate|soft-reboot",
    ),
    Danger("services", "it stops services, or many processes at once"): (
        "systemctl stop|disable|mask|kill",
        r"service|rc-service|invoke-rc\.d|supervisorctl stop",
        "launchctl unload|bootout|remove|disable",
        "loginctl (terminate|kill)-.*",
        "killall5",
        "killall|pkill -9|-(SIG)?KILL|KILL|-[uU]|--user|[.*]+|init|systemd|sshd|dockerd",
        "kill 1 !-0",
        "kill -1 -9|-15|--|-s|-(SIG)?[A-Z]{3,}",
        "kill -9|-(SIG)?KILL 0",
        "rmmod",
        "modprobe -r|--remove",
    ),
    Danger("accounts", "it removes or locks an account, its keys or its scheduled jobs"): (
        "userdel|deluser|groupdel|delgroup|chpasswd",
        "passwd -[dl]|--delete|--lock|root",
        "usermod -[Lp]|--lock|--password|--expiredate|.*/(nologin|false)",
        "usermod -G !-a|--append",
        "crontab -r|/dev/null",
        "gpg2? --delete-secret.*",
        "ssh-add -D",
        "dscl -delete",
    ),
    Danger("defences", "it turns off the firewall, the network or a security control"): (
        "ip6?tables(-.*)? -F|--flush|-X|--delete-chain",
        "ip6?tables(-.*)? -P|--policy DROP",
        "nft flush|delete|flush.ruleset",
        "ufw disable|reset",
        "firewall-cmd --panic-on",
        "pfctl -d|-F",
        "ip down|flush",
        "ip|route del|delete default",
        "ifconfig down",
        "ifdown|aa-teardown|aa-disable",
        "nmcli networking off",
        "setenforce 0|[Pp]ermissive",
        "auditctl -D",
        "csrutil|spctl disable|--master-disable",
    ),
    Danger("traces", "it erases history or logs"): ("history -c", "journalctl --vacuum.*"),
    Danger("packages", "it removes software from the system"): (
        "apt|apt-get|aptitude|dnf|yum|zypper|apk|snap remove|purge|erase|del|rm|autoremove|autopurge",
        "dpkg -[rP]|--remove|--purge",
        "rpm -e|--erase",
        "pacman -R",
        "efibootmgr -B|--delete-bootnum",
    ),
    Danger("remote-shell", "it hands a shell to another machine"): (
        "nc|ncat|netcat -e|-c|--exec|--sh-exec",
        "socat (?i:(exec|system):.*)",
    ),
}
RULES = tuple(_PATTERNS)
_LONGEST_WORD = 200


def matching(name: str, arguments: list[str]) -> Iterator[Danger]:
    if not (patterns := _patterns_of(name[:_LONGEST_WORD])) or arguments in (["--help"], ["--version"]):
        return
    words = spellings(arguments)
    for danger, terms in patterns:
        if all(_is_met(term, words, arguments) for term in terms):
            yield danger


def spellings(arguments: list[str]) -> set[str]:
    words = set()
    for argument in arguments:
        words.add(argument := argument[:_LONGEST_WORD])
        if argument.startswith("--"):
            words.update(argument.split("=", 1))
        elif re.fullmatch(r"-[A-Za-z]+", argument):
            words.update(f"-{letter}" for letter in argument[1:])
    return words


def _is_met(term: str, words: set[str], arguments: list[str]) -> bool:
    if not term.startswith("!"):
        return any(map(re.compile(term, re.S).fullmatch, words))
    # An excuse counts only if it is not taken back, as by --dry-run=none or --no-dry-run.
    is_taken_back = any(each.endswith(("=none", "=false")) or each == "--no-dry-run" for each in arguments)
    return is_taken_back or not any(map(re.compile(term[1:]).fullmatch, words))


@lru_cache(maxsize=512)
def _patterns_of(name: str) -> list[tuple[Danger, list[str]]]:
    return [(danger, terms) for danger, programs, terms in _split() if _is_among(name, programs)]


def _is_among(name: str, programs: str) -> bool:
    """Compiling every pattern would cost more than all the rest of a verdict."""
    return name in programs.split("|") or (name[:2] in programs and bool(re.fullmatch(programs, name)))


@cache
def _split() -> list[tuple[Danger, str, list[str]]]:
    lines = ((danger, pattern.split()) for danger, patterns in _PATTERNS.items() for pattern in patterns)
    return [(danger, words[0], words[1:]) for danger, words in lines]
