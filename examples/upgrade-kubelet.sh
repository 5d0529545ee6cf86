#!/bin/sh
# Usage: kubectl interlock roll --reboot-wait 10s -- upgrade-kubelet.sh VERSION
set -eu
version=$1 host=$2

ssh "$host" "sudo apt-get update && sudo apt-get install -y --allow-change-held-packages 'kubeadm=$version-*' 'kubelet=$version-*'"
# A control-plane host has had this already.
ssh "$host" 'sudo test -e /etc/kubernetes/scheduler.conf || sudo kubeadm upgrade node'
ssh "$host" 'sudo systemctl daemon-reload && sudo systemctl restart kubelet'
