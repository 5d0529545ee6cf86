# shellcheck shell=bash
# What the sandbox and each host do to get a root directory of their own.

read -r inside outside _ </proc/self/uid_map
if [ "$inside" != 0 ] || [ "$outside" -lt 100000 ]; then
  echo 'This runs only in a user namespace that is mapped to unprivileged ids.' >&2
  exit 1
fi

# /proc still belongs to the parent's namespace, so this is the id by which the parent knows this process.
read -r outer_pid _ </proc/self/stat

# Usage: furnish ROOT HOSTNAME. Leaves what is already on the disk as it is.
furnish() {
  local root=$1 name
  mount -n --bind "$root" "$root"
  cd "$root"
  mkdir -p dev etc/ssl/certs old proc root run sys var/log
  install -d -m 1777 tmp
  for name in bin lib lib64 sbin; do ln -sfn "usr/$name" "$name"; done
  ln -sfn /run var/run

  mount -n -t proc proc proc
  mount -n -t sysfs sysfs sys
  mount -n --rbind /sys/fs/cgroup sys/fs/cgroup
  if [[ $'\n'$(findmnt --raw --noheadings --output VFS-OPTIONS --submounts "$root/sys/fs/cgroup") == *$'\nrw'* ]]; then
    echo "One of the machine's cgroup mounts is writable." >&2
    exit 1
  fi

  mount -n -t tmpfs -o mode=755 run run
  mount -n -t tmpfs -o mode=755 dev dev
  for name in full null random tty urandom zero; do
    touch "dev/$name"
    mount -n --bind "/dev/$name" "dev/$name"
  done
  mkdir dev/pts dev/shm
  mount -n -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
  mount -n -t tmpfs shm dev/shm
  ln -s pts/ptmx /proc/self/fd dev/
  ln -s fd/0 dev/stdin
  ln -s fd/1 dev/stdout
  ln -s fd/2 dev/stderr

  hostname "$2"
  echo "127.0.0.1 localhost $2" >etc/hosts
  echo 'root:x:0:0::/root:/bin/bash' >etc/passwd
  echo 'root:x:0:' >etc/group
  ln -sfn /usr/lib/os-release /usr/share/netbase/protocols etc/
}

# Usage: lend FOLDER PATH. Shows a folder in the root that is being furnished.
lend() {
  mkdir -p "./$2"
  mount -n --bind "$1" "./$2"
}

enter_root() {
  pivot_root . old
  cd /
  hash -r
  umount -n --lazy /old
}
