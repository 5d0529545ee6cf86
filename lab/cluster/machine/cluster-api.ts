// What Cluster API's lab is lent besides the releases: clusterctl, components.yaml and images/, from upstream's source.
import { copyFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { cached } from '../../cache.ts';
import { fromGoModule, goPrograms } from '../../go.ts';
import { CONTROLLER_REPOSITORY } from '../layout.ts';
import { call } from './call.ts';
import { type Image, packImages } from './images.ts';
import { kubeProgram } from './programs.ts';

const MODULE = 'sigs.k8s.io/cluster-api';
/** Each controller's folder in that module, by the name of its image in upstream's manifests. */
const CONTROLLERS = {
  'cluster-api-controller': '',
  'kubeadm-bootstrap-controller': '/bootstrap/kubeadm',
  'kubeadm-control-plane-controller': '/controlplane/kubeadm',
};

/** Returns the folder of its programs. */
export function buildClusterApi(): string {
  const packages = Object.entries(CONTROLLERS).map(([name, folder]) => [name, MODULE + folder] as const);
  return goPrograms('cluster-api', { ...Object.fromEntries(packages), clusterctl: `${MODULE}/cmd/clusterctl` });
}

export function clusterApiFolder(): string {
  const programs = buildClusterApi();
  const images: Record<string, Image> = {};
  for (const name of Object.keys(CONTROLLERS)) {
    images[`images/${name}`] = {
      name: `${CONTROLLER_REPOSITORY}/${name}:main`,
      files: { manager: join(programs, name) },
    };
  }
  const components = componentsFile();
  return cached('cluster-api-lab', [images, components], (folder) => {
    packImages(images, folder);
    copyFileSync(components, join(folder, 'components.yaml'));
    call('install', [join(programs, 'clusterctl'), folder]);
  });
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
