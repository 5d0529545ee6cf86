#!/bin/bash
# Process 1 of the sandbox. When it ends, the kernel ends every host and frees their disks, which are in memory.
set -euo pipefail
. /run/scripts/root-directory.sh

mount -n -t tmpfs -o mode=755,size=75% disks /run/root
furnish /run/root sandbox
for name in usr images scripts node_modules; do lend "/run/$name" "/$name"; done
lend /run/node /opt/node
for folder in /cluster-api /releases; do if [ -d /run$folder ]; then lend /run$folder $folder; fi; done
mkdir state shared
enter_root
ip link set lo up

echo "ready $outer_pid"
# stdin is a pipe from the launcher, and closes however the launcher dies.
exec tini -- timeout 4h cat >/dev/null
