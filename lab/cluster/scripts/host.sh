#!/bin/bash
# Usage: host.sh NAME ADDRESS. Process 1 of a host, in place of systemd.
set -euo pipefail
. /scripts/root-directory.sh
name=$1 address=$2

furnish "/state/$name" "$name"
for folder in /usr /images /shared; do lend "$folder" "$folder"; done
for folder in /cluster-api /releases; do if [ -d $folder ]; then lend $folder $folder; fi; done
echo "$outer_pid" >"/state/$name.pid"
enter_root

# The kubelet sets these values, which belong to the whole machine, unless it reads them already. It reads plain files.
for setting in kernel/keys/root_maxbytes=25000000 kernel/keys/root_maxkeys=1000000 kernel/panic=10 \
  kernel/panic_on_oops=1 vm/overcommit_memory=1 vm/panic_on_oom=0; do
  cover=$(mktemp -p /run)
  echo "${setting#*=}" >"$cover"
  if [ -e "/proc/sys/${setting%=*}" ]; then mount -n --bind "$cover" "/proc/sys/${setting%=*}"; fi
done

# Every host has the same kernel, so each start gets a boot id of its own.
cat /proc/sys/kernel/random/uuid >/run/boot_id
mount -n --bind /run/boot_id /proc/sys/kernel/random/boot_id

# This one belongs to the host's network namespace.
echo 1 >/proc/sys/net/ipv4/ip_forward
until ip link show eth0 &>/dev/null; do sleep 0.05; done
ip -batch /etc/network.batch

# kubeadm writes these files, and counts on systemd to restart the kubelet until they are there.
kubelet_once() {
  [ -e /var/lib/kubelet/config.yaml ] && [ -e /var/lib/kubelet/kubeadm-flags.env ] || return
  [ -e /etc/kubernetes/kubelet.conf ] || [ -e /etc/kubernetes/bootstrap-kubelet.conf ] || return
  . /var/lib/kubelet/kubeadm-flags.env
  # shellcheck disable=SC2086
  kubelet --config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf \
    --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --node-ip="$address" $KUBELET_KUBEADM_ARGS
}

containerd &>>/var/log/containerd.log &
while sleep 0.5; do kubelet_once || true; done &>>/var/log/kubelet.log &
exec tini -- sleep infinity
