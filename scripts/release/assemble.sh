#!/usr/bin/env bash
# Usage: scripts/release/assemble.sh FOLDER TAG REPOSITORY_URL REGISTRY/OWNER
# Adds the chart, the krew manifest and the checksums to the executables in FOLDER.
set -euo pipefail
assets=$(cd "$1" && pwd) tag=$2 repository=$3 registry=${4,,}
cd "$(dirname "$0")/../.."

version=$(node --print "require('./package.json').version")
if [ "$tag" != "v$version" ] || ! grep -qx "appVersion: $version" manifests/chart/Chart.yaml; then
  echo "The tag $tag, package.json ($version) and the chart's appVersion must name one version." >&2
  exit 1
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -r manifests/chart "$work/chart"
sed -i "s|^  repository: kube-interlock$|  repository: $registry/kube-interlock|" "$work/chart/values.yaml"
helm package "$work/chart" --version "$version" --destination "$work" >/dev/null
# Helm's name for it is also npm's name for the package.
mv "$work/kube-interlock-$version.tgz" "$assets/kube-interlock-chart-$version.tgz"

node --import tsx scripts/release/krew.ts "$assets" "$repository" >"$assets/interlock.yaml"

cd "$assets"
rm -f SHA256SUMS
sha256sum -- * >"$work/SHA256SUMS"
mv "$work/SHA256SUMS" .
