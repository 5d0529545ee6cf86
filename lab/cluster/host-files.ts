import { stringify } from 'yaml';
import {
  addressOf,
  API_PORT,
  COREDNS_TAG,
  ETCD_TAG,
  GATEWAY,
  HOST_NAMES,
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
export function hostFiles(host: HostName, version: string, secrets: JoinSecrets): Record<string, string> {
  const documents = host === 'cp-1' ? initDocuments(version, secrets) : [joinDocument(host, secrets)];
  const ipam = { type: 'host-local', subnet: podSubnetOf(host), routes: [{ dst: '0.0.0.0/0' }] };
  const network = [
    'link set lo up',
    `address add ${addressOf(host)}/24 dev eth0`,
    'link set eth0 up',
    `route add default via ${GATEWAY}`,
    ...HOST_NAMES.filter((other) => other !== host).map(routeToPods),
  ];
  return {
    [KUBEADM_CONFIG]: documents.map((document) => stringify(document)).join('---\n'),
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
const nodeRegistration = { imagePullPolicy: 'Never', ignorePreflightErrors: ['all'] };

/** kubeadm's defaults, but for what a user namespace with no cgroups and no way out cannot do. */
function initDocuments(kubernetesVersion: string, { token, certificateKey }: JoinSecrets): object[] {
  return [
    {
      apiVersion: KUBEADM,
      kind: 'InitConfiguration',
      bootstrapTokens: [{ token }],
      certificateKey,
      localAPIEndpoint: { advertiseAddress: addressOf('cp-1') },
      nodeRegistration,
    },
    {
      apiVersion: KUBEADM,
      kind: 'ClusterConfiguration',
      kubernetesVersion,
      controlPlaneEndpoint: `${GATEWAY}:${API_PORT}`,
      imageRepository: KUBEADM_REPOSITORY,
      networking: { podSubnet: POD_SUBNET, serviceSubnet: SERVICE_SUBNET },
      // Each host has a fixed part of the pod network, so that its routes are there as soon as it starts.
      controllerManager: { extraArgs: [{ name: 'allocate-node-cidrs', value: 'false' }] },
      etcd: { local: { imageTag: ETCD_TAG } },
      dns: { imageTag: COREDNS_TAG },
    },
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
  ];
}

/** For a host that was given the cluster's keys by hand. */
export function joinConfig(host: HostName, token: string): string {
  return stringify(joinDocument(host, { token }));
}

function joinDocument(host: HostName, { token, certificateKey }: Partial<JoinSecrets>): object {
  const bootstrapToken = { apiServerEndpoint: `${GATEWAY}:${API_PORT}`, token, unsafeSkipCAVerification: true };
  const controlPlane = { certificateKey, localAPIEndpoint: { advertiseAddress: addressOf(host) } };
  return {
    apiVersion: KUBEADM,
    kind: 'JoinConfiguration',
    discovery: { bootstrapToken },
    nodeRegistration,
    ...(host.startsWith('cp-') && { controlPlane }),
  };
}
