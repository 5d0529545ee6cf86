#!/usr/bin/env bash
# Usage: scripts/release/push.sh FOLDER TAG REGISTRY/OWNER IMAGE_ARCHIVE...
# Pushes the archives, one for each architecture, as one image, and then the chart in FOLDER. Log in first.
set -euo pipefail
assets=$1 version=${2#v} registry=${3,,}
shift 3

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
buildah() { command buildah --root "$work/images" --runroot "$work/run" --storage-driver vfs "$@"; }

buildah manifest create release >/dev/null
for archive; do buildah manifest add release "docker-archive:$archive" >/dev/null; done
buildah manifest push --quiet --all release "docker://$registry/kube-interlock:$version"
helm push "$assets/kube-interlock-chart-$version.tgz" "oci://$registry/charts"
