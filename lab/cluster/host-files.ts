import { stringify } from 'yaml';
import {
  addressOf,
  ALL_HOST_NAMES,
  API_PORT,
  COREDNS_TAG,
  ETCD_TAG,
  GATEWAY,
  type HostName,
  KUBEADM_REPOSITORY,
  PAUSE_IMAGE,
  POD_SUBNET,
  podSubnetOf,
  SERVICE_SUBNET,
} from './layout.ts';

export interface JoinSecrets {
  token: string;
  certificateKey: string;
}

export const KUBEADM_CONFIG = '/etc/kubeadm.yaml';

// The aufs snapshotter would run modprobe. A keyring for each container would use up an unprivileged user's 200 keys.
const CONTAINERD = `version = 2
disabled_plugins = [${['aufs', 'btrfs', 'devmapper', 'zfs'].map((name) => `"io.containerd.snapshotter.v1.${name}"`).join(', ')}]

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "${PAUSE_IMAGE}"
disable_apparmor = true
disable_cgroup = true
restrict_oom_score_adj = true
cni.bin_dir = "/usr/lib/cni"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.NoNewKeyring = true
`;

/** What is on a host's disk before it first starts, by path. */
export function hostFiles(host: HostName): Record<string, string> {
  const ipam = { type: 'host-local', subnet: podSubnetOf(host), routes: [{ dst: '0.0.0.0/0' }] };
  const network = [
    'link set lo up',
    `address add ${addressOf(host)}/24 dev eth0`,
    'link set eth0 up',
    `route add default via ${GATEWAY}`,
    ...ALL_HOST_NAMES.filter((other) => other !== host).map(routeToPods),
  ];
  return {
    '/etc/containerd/config.toml': CONTAINERD,
    '/etc/cni/net.d/pods.conflist': JSON.stringify({
      cniVersion: '0.4.0',
      name: 'pods',
      plugins: [{ type: 'ptp', ipam }],
    }),
    '/etc/machine-id': `${crypto.randomUUID().replaceAll('-', '')}\n`,
    '/etc/network.batch': `${network.join('\n')}\n`,
    '/etc/resolv.conf': `nameserver ${GATEWAY}\n`,
  };
}

/** A line for `ip -batch`. */
export function routeToPods(host: HostName): string {
  return `route add ${podSubnetOf(host)} via ${addressOf(host)}`;
}

const KUBEADM = 'kubeadm.k8s.io/v1beta4';
export const nodeRegistration = { imagePullPolicy: 'Never', ignorePreflightErrors: ['all'] };

const PINNED_IMAGES = { etcd: { local: { imageTag: ETCD_TAG } }, dns: { imageTag: COREDNS_TAG } };

/** For a cluster's first host. With `secrets`, others can join it behind the balancer. */
export function initConfig(
  host: HostName,
  kubernetesVersion: string,
  secrets?: JoinSecrets,
  images: object = PINNED_IMAGES,
): string {
  const documents = [
    {
      apiVersion: KUBEADM,
      kind: 'InitConfiguration',
      bootstrapTokens: secrets && [{ token: secrets.token }],
      certificateKey: secrets?.certificateKey,
      localAPIEndpoint: { advertiseAddress: addressOf(host) },
      nodeRegistration,
    },
    {
      apiVersion: KUBEADM,
      kind: 'ClusterConfiguration',
      kubernetesVersion,
      controlPlaneEndpoint: secrets && `${GATEWAY}:${API_PORT}`,
      imageRepository: KUBEADM_REPOSITORY,
      networking: { podSubnet: POD_SUBNET, serviceSubnet: SERVICE_SUBNET },
      // Each host has a fixed part of the pod network, so that its routes are there as soon as it starts.
      controllerManager: { extraArgs: [{ name: 'allocate-node-cidrs', value: 'false' }] },
      ...images,
    },
  ];
  return [...documents.map((document) => stringify(document)), COMPONENT_CONFIG].join('---\n');
}

/** kubeadm's defaults, but for what a user namespace with no cgroups and no way out cannot do. */
export const COMPONENT_CONFIG = [
  {
    apiVersion: 'kubelet.config.k8s.io/v1beta1',
    kind: 'KubeletConfiguration',
    featureGates: { KubeletInUserNamespace: true },
    cgroupDriver: 'cgroupfs',
    cgroupsPerQOS: false,
    // kubeadm would drop an empty list, which brings back the default.
    enforceNodeAllocatable: ['none'],
    evictionHard: { 'imagefs.available': '0%', 'nodefs.available': '0%', 'nodefs.inodesFree': '0%' },
    failSwapOn: false,
    imageGCHighThresholdPercent: 100,
    maxOpenFiles: 20_000,
    oomScoreAdj: 0,
    resolvConf: '/etc/resolv.conf',
  },
  {
    apiVersion: 'kubeproxy.config.k8s.io/v1alpha1',
    kind: 'KubeProxyConfiguration',
    mode: 'iptables',
    // With anything else, kube-proxy would set values that belong to the machine.
    conntrack: { maxPerCore: 0, min: 0, tcpCloseWaitTimeout: '0s', tcpEstablishedTimeout: '0s' },
    iptables: { localhostNodePorts: false },
    oomScoreAdj: 0,
  },
]
  .map((document) => stringify(document))
  .join('---\n');

/** With no `certificateKey`, a control-plane host must be given the cluster's keys by hand. */
export function joinConfig(host: HostName, { token, certificateKey }: Partial<JoinSecrets>): string {
  const bootstrapToken = { apiServerEndpoint: `${GATEWAY}:${API_PORT}`, token, unsafeSkipCAVerification: true };
  const controlPlane = { certificateKey, localAPIEndpoint: { advertiseAddress: addressOf(host) } };
  return stringify({
    apiVersion: KUBEADM,
    kind: 'JoinConfiguration',
    discovery: { bootstrapToken },
    nodeRegistration,
    ...(host.startsWith('cp-') && { controlPlane }),
  });
}
