/** Where things are, as seen from inside the cluster's sandbox. */
export const INSIDE = {
  /** A copy of the checkout. */
  repository: '/repository',
  /** The hosts' disks and logs. */
  state: '/state',
  /** Every host sees this folder at the same path. It holds the programs of the lab's own pods. */
  shared: '/shared',
  images: '/images',
  scripts: '/scripts',
  kubeconfig: '/state/admin.conf',
  managementKubeconfig: '/state/management.conf',
  /** Only in Cluster API's lab: its manifests and images, and `clusterctl`. */
  clusterApi: '/cluster-api',
  /** Only there and in the upgrade's lab: each Kubernetes release. */
  releases: '/releases',
  /** For `ssh`, and for the `sudo`, `apt-get` and `systemctl` that the guides run through it. */
  standIns: '/shared/stand-ins',
  productArchive: '/shared/product.tar',
  /** With CLUSTER_RELEASED=COMMIT, that commit's `manifests`, its `image.tar` and that image's `tag`. */
  released: '/shared/released',
};

/** One digit each. `management` is the one host of Cluster API's management cluster. */
export type HostName = `cp-${number}` | `w-${number}` | 'management';

export const CONTROL_PLANE_NAMES = ['cp-1', 'cp-2', 'cp-3'] as const;
export const WORKER_NAMES = ['w-1', 'w-2'] as const;
export const HOST_NAMES = [...CONTROL_PLANE_NAMES, ...WORKER_NAMES] as const;
/** The hosts that Cluster API may make control-plane Machines of. */
export const CONTROL_PLANE_POOL = Array.from({ length: 9 }, (_, index): HostName => `cp-${index + 1}`);
export const ALL_HOST_NAMES: readonly HostName[] = [...CONTROL_PLANE_POOL, ...WORKER_NAMES, 'management'];

// Every address is in 198.18.0.0/15, which is set aside for benchmarks and routed nowhere.
/** The bridge between the hosts, on which balancers listen. */
export const GATEWAY = '198.18.0.1';
export const API_PORT = 6443;
export const POD_SUBNET = '198.19.0.0/16';
export const SERVICE_SUBNET = '198.18.128.0/20';
export const KUBERNETES_SERVICE = '198.18.128.1';

function numberOf(host: HostName): number {
  if (host === 'management') return 30;
  return (host.startsWith('cp-') ? 10 : 20) + Number(host.slice(-1));
}

export function addressOf(host: HostName): string {
  return `198.18.0.${numberOf(host)}`;
}

export function podSubnetOf(host: HostName): string {
  return `198.19.${numberOf(host)}.0/24`;
}

/** Every image is imported, and none is ever pulled. */
export const KUBEADM_REPOSITORY = 'localhost/kubernetes';
export const ETCD_TAG = '3.5.16-0';
export const COREDNS_TAG = 'v1.8.4';
export const PAUSE_IMAGE = 'localhost/pause:1';
/** Node.js 24 and a shell. It is the base of the product's image, and what the lab's own pods run. */
export const NODE_IMAGE = 'localhost/node:24';
export const NGINX_IMAGE = 'localhost/nginx:bookworm';
export const PRODUCT_REPOSITORY = 'localhost/kube-interlock';
export const CONTROLLER_REPOSITORY = 'localhost/cluster-api';

/** What a host can run. The tags are those that kubeadm asks for. Each etcd is the later patch of its Go module. */
export const RELEASES = {
  'v1.33.4': { etcdTag: '3.5.21-0', etcdModule: 'etcd-3.5', corednsTag: 'v1.12.0', pauseTag: '3.10' },
  'v1.34.3': { etcdTag: '3.6.5-0', etcdModule: 'etcd-3.6', corednsTag: 'v1.12.1', pauseTag: '3.10.1' },
};
export type Release = keyof typeof RELEASES;
export const UPGRADE = { from: 'v1.33.4', to: 'v1.34.3' } satisfies Record<string, Release>;
