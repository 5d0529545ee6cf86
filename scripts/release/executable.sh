#!/usr/bin/env bash
# Usage: scripts/release/executable.sh FOLDER
# Builds the executable for this machine, tries it, and puts its archive and its SBOM in FOLDER.
set -euo pipefail
mkdir -p "$1"
assets=$(cd "$1" && pwd)
cd "$(dirname "$0")/../.."

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# The platform has Go's name, as krew expects.
name=kubectl-interlock_$(node --print "
  ['v' + require('./package.json').version, process.platform, process.arch]
    .map((word) => ({ win32: 'windows', x64: 'amd64' })[word] ?? word)
    .join('_')")

executable=$(node scripts/build-binary.js "$work")
answer=$(PATH='' "$executable" can-remove machine/default/prod-cp-2 --from test/cases/hosts-one-down/cluster) || true
if [[ $answer != *etcd-quorum* ]]; then
  echo "The executable did not find that the removal costs quorum: $answer" >&2
  exit 1
fi

npm sbom --sbom-format cyclonedx --sbom-type application --package-lock-only |
  node scripts/release/sbom.js "$work/parts/metafile.json" >"$assets/$name.cdx.json"
(cd "$work" && tar -cf - kubectl-interlock* LICENSE* THIRD-PARTY-NOTICES.txt) | gzip >"$assets/$name.tar.gz"
