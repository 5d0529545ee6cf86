#!/usr/bin/env bash
# Usage: patch-cluster.sh COMMAND [ARGUMENT...]
# Runs COMMAND for every Node, with the Node's name as its last argument, while that Node is out of service. COMMAND
# patches the host and reboots it. If the script stops, run it again: it goes on with the Nodes that are left.
# It needs kubectl, kubectl-interlock and jq. docs/guides/patch.md explains it.
set -euo pipefail
[ $# -gt 0 ] || { echo "Usage: $0 COMMAND [ARGUMENT...]" >&2; exit 2; }

if [ -z "${PATCH_WATCHED:-}" ]; then
  PATCH_WATCHED=1 exec kubectl interlock watch --report "${RECEIPT:-receipt}.html" --report "${RECEIPT:-receipt}.json" -- "$0" "$@"
fi

pending=patch-cluster/pending
left() { kubectl get nodes --selector "$pending" --output name; }
plan() { kubectl interlock plan --selector "$pending" --max-parallel "${MAX_PARALLEL:-1}" "$@"; }

patch() {
  local node=$1
  shift
  kubectl drain "$node" --ignore-daemonsets --delete-emptydir-data --timeout=15m
  kubectl interlock retire "node/$node"
  "$@" "$node"
  kubectl interlock restore "node/$node"
  kubectl label node "$node" "$pending-"
}

# A shell's background jobs ignore Ctrl-C, so each gets a process group, which is ended with the script.
set -m
trap 'for job in $(jobs -p); do kill -- "-$job"; done' EXIT

nodes=$(left)
[ -n "$nodes" ] || kubectl label nodes --all "$pending=true"
plan || { echo 'Fix the blockers, and run this again.' >&2; exit 1; }

# Pods move, so the plan is made again for each wave. One that has just moved can block a Node for a moment.
idle=0
while nodes=$(left) || exit; [ -n "$nodes" ]; do
  wave=$(plan --output json | jq -r '.waves[0].nodes[]?') || true
  if [ -z "$wave" ]; then
    if ((++idle > 60)); then plan; exit 1; fi
    sleep 5
    continue
  fi
  idle=0 jobs=() failed=0
  for node in $wave; do
    patch "$node" "$@" </dev/null &
    jobs+=($!)
  done
  for job in "${jobs[@]}"; do wait "$job" || failed=1; done
  ((failed == 0)) || exit 1
done
