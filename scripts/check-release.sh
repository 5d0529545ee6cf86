#!/usr/bin/env bash
# Lints the workflows, then makes a release as they do, for this machine, and pushes it to a registry on loopback.
set -euo pipefail
cd "$(dirname "$0")/.."

work=$(mktemp -d)
trap 'jobs -p | xargs -r kill; rm -rf "$work"' EXIT
fail() { echo "check-release: $*" >&2; exit 1; }
PATH=$(node --import tsx scripts/program-folders.ts actionlint helm registry)$PATH
version=$(node --print "require('./package.json').version")
assets=$work/assets

actionlint
shellcheck scripts/release/*.sh

port=$(node --eval "const s = net.createServer().listen(0, '127.0.0.1', () => (console.log('%s', s.address().port), s.close()))")
registry=127.0.0.1:$port
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=registry \
  -addext subjectAltName=IP:127.0.0.1 -keyout "$work/tls.key" -out "$work/tls.crt" 2>/dev/null
cat >"$work/registry.yaml" <<END
version: 0.1
storage: { filesystem: { rootdirectory: $work/registry } }
http: { addr: '$registry', tls: { certificate: $work/tls.crt, key: $work/tls.key } }
END
docker-registry serve "$work/registry.yaml" >"$work/registry.log" 2>&1 &

scripts/release/executable.sh "$assets"
if scripts/release/assemble.sh "$assets" v0.0.0 '' '' 2>/dev/null; then fail 'a wrong tag was accepted'; fi
scripts/release/assemble.sh "$assets" "v$version" https://git.example.test/Owner/project "$registry/Owner"
(cd "$assets" && sha256sum --check --quiet SHA256SUMS)

# What krew does with the manifest: find the archive, check its sum, unpack it, and run `bin`.
read -r uri sum bin < <(node --print "
  const [{ uri, sha256, bin }] = require('yaml').parse(fs.readFileSync(0, 'utf8')).spec.platforms;
  [uri, sha256, bin].join(' ')" <"$assets/interlock.yaml")
archive=${uri#"https://git.example.test/Owner/project/releases/download/v$version/"}
grep -qx "$sum  $archive" "$assets/SHA256SUMS" || fail "the krew manifest names $uri with the sum $sum"
mkdir "$work/plugin" && tar -xzf "$assets/$archive" -C "$work/plugin"
[ "$(PATH='' "$work/plugin/$bin" --version)" = "$version" ] || fail 'the executable in the archive does not run'
# serve loads the most libraries before it finds that it has no cluster.
said=$(PATH='' "$work/plugin/$bin" serve --kubeconfig "$work/none" 2>&1) || true
[[ $said == interlock:*"$work/none"* && $said != *Warning* ]] || fail "serve with no kubeconfig said: $said"
for file in LICENSE LICENSE-Node.js.txt THIRD-PARTY-NOTICES.txt; do
  [ -s "$work/plugin/$file" ] || fail "the archive lacks $file"
done

sbom=$assets/${archive%.tar.gz}.cdx.json
for part in 'cpe:2.3:a:nodejs' pkg:npm/zod@ pkg:npm/yauzl@; do grep -q "$part" "$sbom" || fail "the SBOM lacks $part"; done
if grep -q pkg:npm/vitest@ "$sbom"; then fail 'the SBOM lists a build tool'; fi

# Images of one file stand for the product's, which check-image.sh builds and runs.
buildah() { command buildah --root "$work/images" --runroot "$work/run" --storage-driver vfs "$@"; }
for arch in amd64 arm64; do
  container=$(buildah from scratch)
  buildah config --arch "$arch" "$container"
  buildah copy --quiet "$container" LICENSE "/$arch"
  buildah commit --quiet "$container" "docker-archive:$work/$arch.tar" >/dev/null
done
export SSL_CERT_FILE=$work/tls.crt
scripts/release/push.sh "$assets" "v$version" "$registry/Owner" "$work"/{amd64,arm64}.tar >/dev/null

image=$registry/owner/kube-interlock:$version
for arch in amd64 arm64; do
  pulled=$(buildah pull --quiet --policy always --arch "$arch" "$image")
  [ "$(buildah inspect --type image --format '{{.OCIv1.Architecture}}' "$pulled")" = "$arch" ] ||
    fail "the pushed image lacks $arch"
done
rendered=$(helm template guard "oci://$registry/owner/charts/kube-interlock" --version "$version" --kube-version 1.30.0)
[[ $rendered == *"$image"* ]] || fail "the pushed chart does not run $image"
echo "check-release: the executable, $(du -h "$assets/$archive" | cut -f1) packed, the image and the chart are in order."
