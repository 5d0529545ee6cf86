import { createHash } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync, rmSync, statfsSync, statSync, utimesSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { CACHE, cached, digestOf } from '../../cache.ts';
import { REPOSITORY } from '../../paths.ts';
import { LabUnavailable, which } from '../../programs.ts';
import { NODE_IMAGE, PRODUCT_REPOSITORY } from '../layout.ts';
import { call } from './call.ts';
import { nodeImageArchive } from './images.ts';

export interface ProductImage {
  tag: string;
  archive: string;
}

/** The Dockerfile, and at least all that .dockerignore lets through. */
const INPUTS = 'Dockerfile .dockerignore LICENSE package.json package-lock.json tsconfig.json scripts src'.split(' ');
const ARCHIVES_KEPT = 4;
const OVERLAYFS_MAGIC = 0x794c7630;

// The mount keeps buildah's own cache off the machine. The first stage is tagged so that pruning keeps its layers, and
// `npm ci` runs again only when the dependencies change.
const BUILD = `set -e
store=$1 driver=$2 checkout=$3 base=$4 base_archive=$5 destination=$6
mkdir -p /var/lib/containers 2>/dev/null && mount -n -t tmpfs none /var/lib/containers
b() { buildah --root "$store/root" --runroot "$store/run" --storage-driver "$driver" "$@"; }
[ -z "$base_archive" ] || b pull --quiet "docker-archive:$base_archive"
b bud --layers --isolation chroot --build-arg "BASE_IMAGE=$base" --target build --tag build "$checkout"
b bud --layers --isolation chroot --build-arg "BASE_IMAGE=$base" --tag product "$checkout"
b push --quiet product "docker-archive:$destination"
b rm --all
b rmi --prune`;

/**
 * Builds a checkout's Dockerfile with buildah, unless the cache has the image of these very sources. BASE_IMAGE replaces
 * the lab's own base, which needs no registry.
 */
export function productImage(checkout: string): ProductImage {
  if (!which('buildah')) throw new LabUnavailable('buildah is missing. Install it: apt-get install buildah');
  const { BASE_IMAGE } = process.env;
  const base = BASE_IMAGE ? [BASE_IMAGE, ''] : [NODE_IMAGE, nodeImageArchive()];
  const recipe = [base, digestOfSources(checkout)];
  const tag = digestOf(recipe);
  const folder = cached('product', recipe, (draft) => {
    console.error("Building the product's image.");
    const store = join(CACHE, 'buildah');
    mkdirSync(store, { recursive: true });
    // One overlay cannot be the upper layer of another, as it would be inside a container.
    const driver = statfsSync(store).type === OVERLAYFS_MAGIC ? 'vfs' : 'overlay';
    const destination = `${join(draft, 'image.tar')}:${PRODUCT_REPOSITORY}:${tag}`;
    const build = ['unshare', '--mount', 'bash', '-c', BUILD, 'build', store, driver, checkout, ...base, destination];
    call('flock', [store, ...build]);
  });
  utimesSync(folder, new Date(), new Date());
  removeOldArchives();
  return { tag, archive: join(folder, 'image.tar') };
}

/** An archive of an earlier commit's manifests and image, for testing an upgrade from it. */
export function packRelease(commit: string): string {
  const id = call('git', ['-C', REPOSITORY, 'rev-parse', '--verify', `${commit}^{commit}`]).trim();
  const folder = cached('release', [id], (draft) => {
    const checkout = join(draft, 'checkout');
    call('git', ['-C', REPOSITORY, 'archive', '--prefix=checkout/', `--output=${checkout}.tar`, id]);
    call('tar', ['--extract', '--file', `${checkout}.tar`, '--directory', draft]);
    const { tag, archive } = productImage(checkout);
    writeFileSync(join(checkout, 'tag'), tag);
    const contents = ['-C', checkout, 'manifests', 'tag', '-C', dirname(archive), 'image.tar'];
    call('tar', ['--create', '--file', join(draft, 'release.tar'), ...contents]);
  });
  return join(folder, 'release.tar');
}

function digestOfSources(checkout: string): string {
  const files = call('find', [...INPUTS.map((input) => join(checkout, input)), '-type', 'f', '-print0']);
  const hash = createHash('sha256');
  for (const file of files.split('\0').filter(Boolean).sort()) {
    const content = readFileSync(file);
    hash.update(`${relative(checkout, file)}\0${content.length}\0`).update(content);
  }
  return hash.digest('hex');
}

function removeOldArchives(): void {
  const newestFirst = readdirSync(CACHE)
    .filter((name) => name.startsWith('product-'))
    .map((name) => join(CACHE, name))
    .sort((a, b) => statSync(b).mtimeMs - statSync(a).mtimeMs);
  for (const folder of newestFirst.slice(ARCHIVES_KEPT)) rmSync(folder, { recursive: true, force: true });
}
