// What Cluster API's lab is lent besides the usual, all of it from upstream's source or conda-forge:
//   clusterctl, components.yaml, images/   Cluster API itself
//   VERSION/bin/, VERSION/control-plane/   what a Machine of that Kubernetes release needs
//   proxies/                               kube-proxy of every release, since an upgrade changes it on old hosts too
import { copyFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { cached } from '../../cache.ts';
import { fromGoModule, goPrograms } from '../../go.ts';
import { kubernetesRelease } from '../../programs.ts';
import { CONTROLLER_REPOSITORY, RELEASES } from '../layout.ts';
import { call } from './call.ts';
import { controlPlaneImages, type Image, packImages, proxyImage } from './images.ts';
import { kubeProgram } from './programs.ts';

const MODULE = 'sigs.k8s.io/cluster-api';
/** Each controller's folder in that module, by the name of its image in upstream's manifests. */
const CONTROLLERS = {
  'cluster-api-controller': '',
  'kubeadm-bootstrap-controller': '/bootstrap/kubeadm',
  'kubeadm-control-plane-controller': '/controlplane/kubeadm',
};

/** Builds all that takes Go, and returns the folders: Cluster API's, and each release's etcd. */
export function buildWithGo(): { programs: string; etcds: Map<string, string> } {
  const packages = Object.entries(CONTROLLERS).map(([name, folder]) => [name, MODULE + folder] as const);
  const programs = goPrograms('cluster-api', {
    ...Object.fromEntries(packages),
    clusterctl: `${MODULE}/cmd/clusterctl`,
  });
  const etcd = { etcd: 'go.etcd.io/etcd/server/v3', etcdctl: 'go.etcd.io/etcd/etcdctl/v3' };
  const etcds = Object.entries(RELEASES).map(
    ([version, { etcdModule }]) => [version, goPrograms(etcdModule, etcd)] as const,
  );
  return { programs, etcds: new Map(etcds) };
}

export function clusterApiFolder(): string {
  const { programs, etcds } = buildWithGo();
  const images: Record<string, Image> = {};
  for (const name of Object.keys(CONTROLLERS)) {
    images[`images/${name}`] = {
      name: `${CONTROLLER_REPOSITORY}/${name}:main`,
      files: { manager: join(programs, name) },
    };
  }
  for (const [version, { etcdTag }] of Object.entries(RELEASES)) {
    const pathOf = (program: string): string => programOf(version, program);
    const etcd = etcds.get(version) ?? '';
    images[`proxies/${version}`] = proxyImage(version, pathOf('kube-proxy'));
    for (const [path, image] of Object.entries(controlPlaneImages(version, pathOf, { tag: etcdTag, folder: etcd }))) {
      images[`${version}/${path}`] = image;
    }
  }
  const components = componentsFile();
  return cached('cluster-api-lab', [images, components], (folder) => {
    packImages(images, folder);
    copyFileSync(components, join(folder, 'components.yaml'));
    call('install', [join(programs, 'clusterctl'), folder]);
    for (const version of Object.keys(RELEASES)) {
      const onHosts = ['kubeadm', 'kubelet'].map((program) => programOf(version, program));
      call('install', ['-D', '-t', join(folder, version, 'bin'), ...onHosts]);
    }
  });
}

function programOf(version: string, program: string): string {
  return join(kubernetesRelease(version.slice(1)), program);
}

/** The manifests that upstream publishes with a release, rendered from the module as it renders them. */
function componentsFile(): string {
  const folder = fromGoModule('cluster-api', 'components', (draft, go) => {
    const { Dir } = JSON.parse(go('mod', 'download', '-json', MODULE)) as { Dir: string };
    const render = (path: string): string =>
      call(kubeProgram('kubectl'), ['kustomize', `${Dir}${path}/config/default`]);
    writeFileSync(join(draft, 'components.yaml'), Object.values(CONTROLLERS).map(render).join('---\n'));
  });
  return join(folder, 'components.yaml');
}
