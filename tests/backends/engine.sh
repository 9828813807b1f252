#!/bin/bash
# Serve the Engine API on SCRATCH/socket until stdin closes. gVisor is Docker's runtime `runsc`.
# Usage, as root in new mount, network and PID namespaces: engine.sh docker|podman SCRATCH CGROUP
set -euo pipefail
kind=$1 scratch=$2 cgroup=$3
ip link set lo up
mount --bind -o ro /proc/sys /proc/sys
mkdir "$scratch/data"
for folder in /run /var/lib /dev/shm "$scratch/data"; do mount -t tmpfs none "$folder"; done
[ ! -d /etc/docker ] || mount -t tmpfs none /etc/docker
# An engine names cgroups from the top of each hierarchy, so here the top is one beneath the caller's own.
shift 3
for own; do
    mkdir -p "$own/$cgroup"
    for file in cpuset.cpus cpuset.mems; do [ ! -e "$own/$file" ] || cat "$own/$file" >"$own/$cgroup/$file"; done
    echo $$ >"$own/$cgroup/cgroup.procs"
done
export kind scratch
exec unshare --cgroup bash -euo pipefail -c '
grep " - cgroup" /proc/self/mountinfo | sed -E "s/^(\S+ ){4}(\S+) .* - (\S+) \S+ /\2 \3 /" >/run/hierarchies
while read -r place type options; do
    umount "$place"
    mount -t "$type" -o "$options" cgroup "$place"
done </run/hierarchies

if [ "$kind" = docker ]; then
    printf "#!/bin/sh\nexec runsc --network=none \"\$@\"\n" >/run/runsc-offline
    chmod +x /run/runsc-offline
    dockerd --iptables=false --ip6tables=false --bridge=none --ip-forward=false --ip-masq=false \
        --oom-score-adjust=0 --data-root="$scratch/data" -H "unix://$scratch/socket" \
        --add-runtime runsc=/run/runsc-offline --add-runtime runsc-in-name-only="$(command -v runc)" &
else
    cat >/run/containers.conf <<END
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
END
    CONTAINERS_CONF=/run/containers.conf https_proxy=http://canary.invalid \
        podman --root "$scratch/data" --storage-driver overlay system service --time 0 "unix://$scratch/socket" &
fi
read -r _ || true
'
