#!/bin/bash
# Run a command as an ordinary user in a default Docker container, on an engine that lasts just that long.
# Usage, as root in new mount, network and PID namespaces: in_docker.sh SCRATCH CGROUP SHARED... -- COMMAND...
# The image is a skeleton: the host's /usr and each SHARED folder are mounted into it, read-only.
set -euo pipefail
scratch=$1 cgroup=$2
shift 2
mounts=()
for path in /usr /etc/alternatives /etc/ld.so.cache; do mounts+=(--volume "$path:$path:ro"); done
while [ "$1" != -- ]; do mounts+=(--volume "$1:$1:ro"); shift; done
shift

mount -t tmpfs none /run
mount --bind -o ro /proc/sys /proc/sys
mkdir -p "$scratch"
mount -t tmpfs none "$scratch"
[ ! -d /etc/docker ] || mount -t tmpfs none /etc/docker
export DOCKER_HOST=unix:///run/docker.sock DOCKER_CONFIG=$scratch/client
dockerd --iptables=false --ip6tables=false --bridge=none --ip-forward=false --ip-masq=false --storage-driver=vfs \
    --oom-score-adjust=0 --cgroup-parent="$cgroup" --data-root="$scratch/data" >"$scratch/log" 2>&1 &
for _ in {1..300}; do docker info >/dev/null 2>&1 && break || sleep 0.1; done
docker info >/dev/null 2>&1 || { cat "$scratch/log" >&2; exit 1; }

mkdir -p "$scratch"/image/{etc,tmp,home/ada}
chmod 1777 "$scratch/image/tmp"
chown 1000:1000 "$scratch/image/home/ada"
for name in bin sbin lib lib64; do ln -s "usr/$name" "$scratch/image/$name"; done
tar -C "$scratch/image" -c . | docker import - skeleton >/dev/null
docker run --rm --network none --user 1000:1000 --env HOME=/home/ada --env CI --workdir "$PWD" \
    "${mounts[@]}" skeleton "$@"
