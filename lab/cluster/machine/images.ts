import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { cached, withScratch } from '../../cache.ts';
import { etcd35Folder, fromDebian } from '../../debian.ts';
import { fromCondaForge } from '../../programs.ts';
import { COREDNS_TAG, ETCD_TAG, KUBEADM_REPOSITORY, NGINX_IMAGE, NODE_IMAGE, PAUSE_IMAGE } from '../layout.ts';
import { call } from './call.ts';
import { addLinks, IPTABLES_LINKS, kubeadmVersion, kubeProgram, nodePrefix } from './programs.ts';

/** An image of two layers: Debian's packages, and what is added to them. */
export interface Image {
  name: string;
  /** Besides the C library and busybox. */
  packages?: string[];
  /** Files or folders of the machine, by their path in the image. */
  files?: Record<string, string>;
  links?: Record<string, string>;
  entrypoint?: string[];
  env?: string[];
}

const SHELL_LINKS = Object.fromEntries(
  ['cat', 'env', 'ls', 'nslookup', 'sh', 'sleep', 'wget'].map((name) => [`usr/bin/${name}`, 'busybox']),
);

/** Image archives: those in `all/` are for every host, and the others for `control-plane/` hosts or `workers/` alone. */
export function systemImages(): string {
  const version = kubeadmVersion();
  const images: Record<string, Image> = {
    'all/pause': { name: PAUSE_IMAGE, entrypoint: ['sleep', 'infinity'] },
    'all/node': nodeImage(),
    'all/kube-proxy': proxyImage(version, kubeProgram('kube-proxy')),
    'all/coredns': corednsImage(COREDNS_TAG),
    'workers/nginx': { name: NGINX_IMAGE, packages: ['nginx', 'libnginx-mod-http-echo', 'libnginx-mod-stream'] },
    ...controlPlaneImages(version, kubeProgram, { tag: ETCD_TAG, folder: etcd35Folder() }),
  };
  return cached('cluster-images', images, (folder) => packImages(images, folder));
}

/** Whatever its tag, it is the one release that conda-forge has. */
export function corednsImage(tag: string): Image {
  const folder = fromCondaForge('coredns', [`coredns=${COREDNS_TAG.slice(1)}`], 'install conda');
  const files = { coredns: join(folder, 'coredns') };
  return { name: `${KUBEADM_REPOSITORY}/coredns:${tag}`, files, entrypoint: ['/coredns'] };
}

export function proxyImage(version: string, program: string): Image {
  const packages = ['conntrack', 'iptables', 'netbase', 'nftables'];
  return { ...componentImage('kube-proxy', version, program), packages, links: IPTABLES_LINKS };
}

/** Those of a host's static pods, by their paths under `control-plane/`. */
export function controlPlaneImages(
  version: string,
  pathOf: (program: string) => string,
  etcd: { tag: string; folder: string },
): Record<string, Image> {
  const images: Record<string, Image> = {
    'control-plane/etcd': {
      name: `${KUBEADM_REPOSITORY}/etcd:${etcd.tag}`,
      files: { 'usr/local/bin/etcd': join(etcd.folder, 'etcd'), 'usr/local/bin/etcdctl': join(etcd.folder, 'etcdctl') },
    },
  };
  for (const name of ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler']) {
    images[`control-plane/${name}`] = componentImage(name, version, pathOf(name));
  }
  return images;
}

function componentImage(name: string, version: string, program: string): Image {
  return { name: `${KUBEADM_REPOSITORY}/${name}:${version}`, files: { [`usr/local/bin/${name}`]: program } };
}

/** Puts each image's archive at its path in `folder`, with ".tar" added. */
export function packImages(images: Record<string, Image>, folder: string): void {
  for (const [path, image] of Object.entries(images)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    call('ln', [archiveOf(image), join(folder, `${path}.tar`)]);
  }
}

export function nodeImageArchive(): string {
  return archiveOf(nodeImage());
}

/** It trusts the machine's CAs and uses its npm registry, so that the Dockerfile's `npm ci` works as the machine's does. */
function nodeImage(): Image {
  const prefix = nodePrefix();
  const authorities = process.env.NODE_EXTRA_CA_CERTS ?? '/etc/ssl/certs/ca-certificates.crt';
  const registry = call('npm', ['config', 'get', 'registry']).trim();
  const trusted = cached('authorities', readFileSync(authorities, 'utf8'), (folder) => {
    call('install', ['--mode=644', authorities, join(folder, 'ca.crt')]);
  });
  return {
    name: NODE_IMAGE,
    files: { 'usr/local/bin': join(prefix, 'bin'), 'usr/local/lib': join(prefix, 'lib'), 'etc/ssl': trusted },
    env: ['HOME=/tmp', 'NODE_EXTRA_CA_CERTS=/etc/ssl/ca.crt', `npm_config_registry=${registry}`],
  };
}

/** Packs an image as `docker save` would. */
function archiveOf(image: Image): string {
  const { name, packages = [], files = {}, links, entrypoint, env = [] } = image;
  const wanted = ['busybox-static', 'libc6', ...packages];
  const debian = fromDebian('image-root', { release: 'bookworm', packages: wanted, dependencies: true });
  const folder = cached('image', [image, debian, SHELL_LINKS], (draft) =>
    withScratch((scratch) => {
      const added = join(scratch, 'added');
      call('install', ['--directory', '--mode=1777', join(added, 'tmp')]);
      for (const [path, source] of Object.entries(files)) {
        mkdirSync(dirname(join(added, path)), { recursive: true });
        call('cp', ['--archive', '-H', source, join(added, path)]);
      }
      addLinks(added, { ...SHELL_LINKS, ...links });

      const layers = { 'debian.tar': debian, 'added.tar': added };
      const digests = Object.entries(layers).map(([layer, root]) => packLayer(root, join(scratch, layer)));
      const config = {
        architecture: 'amd64',
        os: 'linux',
        config: { Env: ['PATH=/usr/local/bin:/usr/sbin:/usr/bin', ...env], Entrypoint: entrypoint },
        rootfs: { type: 'layers', diff_ids: digests },
        history: digests.map(() => ({ created: new Date(0).toISOString() })),
      };
      const manifest = [{ Config: 'config.json', RepoTags: [name], Layers: Object.keys(layers) }];
      writeFileSync(join(scratch, 'config.json'), JSON.stringify(config));
      writeFileSync(join(scratch, 'manifest.json'), JSON.stringify(manifest));
      const parts = ['manifest.json', 'config.json', ...Object.keys(layers)];
      call('tar', ['--create', '--file', join(draft, 'image.tar'), '--directory', scratch, ...parts]);
    }),
  );
  return join(folder, 'image.tar');
}

function packLayer(root: string, file: string): string {
  call('tar', ['--create', '--file', file, '--sort=name', '--owner=0', '--group=0', '--directory', root, '.']);
  return `sha256:${call('sha256sum', [file]).slice(0, 64)}`;
}
