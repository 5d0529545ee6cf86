#!/bin/sh
# Usage: kubectl interlock roll --in-place -- renew-certificates.sh
set -eu

ssh "$1" sudo kubeadm certs renew all
# The kubelet starts each again. The API server is restarted anyway, as it goes back to its own member.
ssh "$1" "sudo pkill -f '^(etcd|kube-controller-manager|kube-scheduler) '"
