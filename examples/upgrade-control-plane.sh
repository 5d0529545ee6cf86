#!/bin/sh
# Usage: kubectl interlock roll --in-place -- upgrade-control-plane.sh VERSION
set -eu
version=$1 host=$2

ssh "$host" "sudo apt-get update && sudo apt-get install -y --allow-change-held-packages 'kubeadm=$version-*'"
# The first host applies the upgrade, which kubeadm-config then shows. The others follow.
config=$(kubectl -n kube-system get configmap kubeadm-config -o 'jsonpath={.data.ClusterConfiguration}')
if echo "$config" | grep -qxF "kubernetesVersion: v$version"; then
  ssh "$host" sudo kubeadm upgrade node
else
  ssh "$host" sudo kubeadm upgrade apply --yes "v$version"
fi
