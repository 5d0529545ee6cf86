#!/usr/bin/env bash
# Installs the package outside the checkout, from `npm pack` and from a git URL, and runs both of its commands.
# It uses the oldest Node.js release line that `engines` allows, with that release's npm, and fails on any warning.
set -euo pipefail
cd "$(dirname "$0")/.."

checkout=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
fail() { echo "check-package: $*" >&2; exit 1; }
export npm_config_audit=false npm_config_fund=false npm_config_prefer_offline=true npm_config_update_notifier=false

# The lab's programs include kubectl.
PATH=$(node --import tsx scripts/program-folders.ts oldest-node control-plane)$PATH
version=$(node --print "require('./package.json').version")

# A repository of the files as they are now: packing rebuilds dist/, which other checks may be using.
mkdir "$work/source" "$work/saved"
git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -x -C "$work/source"
git -C "$work/source" init --quiet
git -C "$work/source" add --all
git -C "$work/source" -c user.name=check -c user.email=check@example.test -c commit.gpgsign=false commit --quiet -m Check
echo '{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "worker-1"}}' >"$work/saved/node.json"

# Takes how it was installed, the folder of its commands, and the package's own.
expect_installed() {
  local how=$1 bin=$2 package=$3 command file
  for command in "$bin/interlock" 'kubectl interlock'; do
    [[ $(PATH=$bin:$PATH $command --version) == *"$version"* ]] || fail "$how: $command --version is not $version"
    [[ $(PATH=$bin:$PATH $command can-remove node/worker-1 --from "$work/saved" -o json) == *'"allow"'* ]] ||
      fail "$how: $command can-remove gave no answer"
  done
  for file in LICENSE dist/THIRD-PARTY-NOTICES.txt schemas/config.json manifests/kustomization.yaml manifests/chart/Chart.yaml; do
    [ -s "$package/$file" ] || fail "$how: the package lacks $file"
  done
  kubectl kustomize "$package/manifests" >/dev/null || fail "$how: the package's manifests do not build"
  echo "check-package: $how: interlock and kubectl interlock run on Node.js $(node --version)."
}

quiet_npm() {
  npm "$@" >"$work/npm.log" 2>&1 || fail "npm $* failed: $(cat "$work/npm.log")"
  if grep -iE '^npm warn|warning:' "$work/npm.log"; then fail "npm $* gave a warning"; fi
}

cd "$work/source"
# npm packs the dependencies too, and cannot through a link. If it fetched them at install instead, a global install
# from a git URL would fail: see prepare.js.
cp -a "$checkout/node_modules" node_modules
quiet_npm pack --pack-destination "$work"
cd "$work"
quiet_npm install --global --prefix "$work/global" "$work/kube-interlock-$version.tgz"
expect_installed 'from npm pack' "$work/global/bin" "$work/global/lib/node_modules/kube-interlock"

# Over an earlier install, npm itself fails before any script of the package runs.
quiet_npm uninstall --global --prefix "$work/global" kube-interlock
quiet_npm install --global --prefix "$work/global" "git+file://$work/source"
expect_installed 'from a git URL, globally' "$work/global/bin" "$work/global/lib/node_modules/kube-interlock"

mkdir project && cd project && echo '{}' >package.json
quiet_npm install "git+file://$work/source"
expect_installed 'from a git URL' "$PWD/node_modules/.bin" "$PWD/node_modules/kube-interlock"
