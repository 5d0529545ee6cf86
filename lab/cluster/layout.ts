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
  productArchive: '/shared/product.tar',
  /** With CLUSTER_RELEASED=COMMIT, that commit's `manifests`, its `image.tar` and that image's `tag`. */
  released: '/shared/released',
};

export const CONTROL_PLANE_NAMES = ['cp-1', 'cp-2', 'cp-3'] as const;
export const WORKER_NAMES = ['w-1', 'w-2'] as const;
export const HOST_NAMES = [...CONTROL_PLANE_NAMES, ...WORKER_NAMES] as const;
export type HostName = (typeof HOST_NAMES)[number];

// Every address is in 198.18.0.0/15, which is set aside for benchmarks and routed nowhere.
/** The bridge between the hosts, on which balancers listen. */
export const GATEWAY = '198.18.0.1';
export const API_PORT = 6443;
export const POD_SUBNET = '198.19.0.0/16';
export const SERVICE_SUBNET = '198.18.128.0/20';
export const KUBERNETES_SERVICE = '198.18.128.1';

function numberOf(host: HostName): number {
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
