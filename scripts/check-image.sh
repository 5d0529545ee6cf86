#!/usr/bin/env bash
# Builds the Dockerfile as the real cluster does, then runs the image as its own user, on a read-only root, with no
# network but loopback. Unless BASE_IMAGE names a base, the lab makes one from conda-forge's Node 24, with no registry.
set -euo pipefail
cd "$(dirname "$0")/.."

# Mounting an image and changing user take root, or the user namespace that buildah makes.
if [ "$(id -u)" != 0 ]; then exec buildah unshare scripts/check-image.sh; fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
buildah() { command buildah --root "$work/images" --runroot "$work/run" --storage-driver vfs "$@"; }
fail() { echo "check-image: $*" >&2; exit 1; }

archive=$(node --import tsx lab/cluster/main.ts image)
image=$(buildah pull --quiet "docker-archive:$archive")

setting() { buildah inspect --type image --format "$1" "$image"; }
root=$(buildah mount "$(buildah from "$image")")
user=$(setting '{{.OCIv1.Config.User}}')
mapfile -t entrypoint < <(setting '{{range .OCIv1.Config.Entrypoint}}{{println .}}{{end}}' | grep .)
mapfile -t environment < <(setting '{{range .OCIv1.Config.Env}}{{println .}}{{end}}' | grep .)
[[ $user =~ ^[1-9][0-9]*:[1-9][0-9]*$ ]] || fail "the image's user must be a number other than 0, not '$user'"
[ ! -e "$root/app/node_modules" ] || fail 'the image holds node_modules'

# A saved cluster, and a volume for the certificate that `serve --from` has no Secret to keep in.
mkdir -p "$root"/{saved,certs,proc,dev} && touch "$root/dev/null"
echo '{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "worker-1"}}' >"$root/saved/node.json"
chmod -R a+rX "$root/saved"

# Each call has namespaces of its own, and its processes end with it.
in_image() {
  timeout 120 unshare --mount --net --pid --kill-child sh -ec '
    root=$1 user=$2; shift 2
    ip link set lo up
    mount --bind "$root" "$root" && mount -o remount,bind,ro "$root"
    mount -t proc proc "$root/proc" && mount --bind /dev/null "$root/dev/null"
    mount -t tmpfs -o mode=1777 certs "$root/certs"
    exec chroot --userspec="$user" "$root" /usr/bin/env -i "$@"' sh "$root" "$user" "${environment[@]}" "$@"
}

# Starts the command that it is given, waits for /readyz, and expects SIGTERM to end it cleanly.
serves='
  import assert from "node:assert/strict";
  import { spawn } from "node:child_process";
  import { once } from "node:events";
  import { writeFileSync } from "node:fs";
  import { setTimeout } from "node:timers/promises";

  assert.match(process.version, /^v24\./);
  assert.notEqual(process.getuid(), 0);
  assert.throws(() => writeFileSync("/tmp/probe", ""), { code: "EROFS" });
  const guard = spawn(process.argv[1], process.argv.slice(2), { stdio: ["ignore", "ignore", "inherit"] });
  const exited = once(guard, "exit");
  while (!(await fetch("http://127.0.0.1:8080/readyz").catch(() => undefined))?.ok) {
    assert.equal(guard.exitCode, null, "serve exited before it was ready");
    await setTimeout(100);
  }
  guard.kill("SIGTERM");
  assert.deepEqual(await exited, [0, null]);'

in_image "${entrypoint[@]}" can-remove node/worker-1 --from /saved -o json >"$work/answer" || fail 'can-remove failed'
grep -q '"allow"' "$work/answer" || fail "can-remove answered: $(cat "$work/answer")"
in_image node --input-type=module --eval "$serves" -- "${entrypoint[@]}" serve --from /saved || fail 'serve failed'
echo "check-image: the image serves as user $user on a read-only root, and adds $(du -sh "$root/app" | cut -f1) to its base."
