#!/bin/bash
# Usage: confine.sh ID SCRIPTS NAME=FOLDER...
# All that runs as the machine's root, in a mount namespace of its own. It keeps its process id throughout, and talks to
# the launcher over stdin and stdout.
set -euo pipefail
id=$1 scripts=$2
shift 2

# Mounts that are read-only here cannot be made writable from the user namespace. containerd's shim tries to write to
# the machine's cgroup.event_control, and this is what refuses it.
for cgroup in $(findmnt --raw --noheadings --output TARGET --submounts /sys/fs/cgroup); do
  mount -n -o remount,bind,ro "$cgroup"
done

# The checkout and the cache may be beneath a folder that only root can enter.
mount -n -t tmpfs -o mode=755 lent /run
install -D -t /run/scripts "$scripts"/*.sh
for lent in "$@"; do
  mkdir "/run/${lent%%=*}"
  mount -n --bind -o ro "${lent#*=}" "/run/${lent%%=*}"
done
mkdir /run/root
cd /

exec setpriv --reuid "$id" --regid "$id" --clear-groups unshare --user bash -ec '
  echo unmapped
  read -r _
  exec unshare --mount --net --uts --ipc --pid --fork --kill-child /run/scripts/sandbox.sh'
