#!/bin/sh
# Usage: patch-cluster.sh COMMAND [ARGUMENT...]
# Runs COMMAND for every Node, with the Node's name as its last argument, while that Node is out of service.
exec kubectl interlock roll --max-parallel "${MAX_PARALLEL:-1}" \
  --report "${RECEIPT:-receipt}.html" --report "${RECEIPT:-receipt}.json" -- "$@"
