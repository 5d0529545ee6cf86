import { evidenceSchema } from '../../../support/features.ts';
import { apiserverRotation } from '../../../../src/features/control-plane/rules/apiserver-rotation.ts';
import { controlPlaneBudget } from '../../../../src/features/control-plane/rules/control-plane-budget.ts';
import { etcdDivergence } from '../../../../src/features/control-plane/rules/etcd-divergence.ts';
import { etcdMembership } from '../../../../src/features/control-plane/rules/etcd-membership.ts';
import { etcdQuorum } from '../../../../src/features/control-plane/rules/etcd-quorum.ts';
import { rolloutPreflight } from '../../../../src/features/control-plane/rules/rollout-preflight.ts';
import { worstOf } from '../../../../src/engine/rule.ts';
import { ADMIN, contextOf, NOW, parsed, viewOf } from '../../../support/view.ts';

export const RULES = [
  etcdQuorum,
  etcdMembership,
  etcdDivergence,
  apiserverRotation,
  controlPlaneBudget,
  rolloutPreflight,
];
export const HOOKS = 'pre-terminate.delete.hook.machine.cluster.x-k8s.io';
const CLUSTER_LABEL = { 'cluster.x-k8s.io/cluster-name': 'prod' };

export const idOf = (n) => 2n ** 63n + BigInt(n);
const ipOf = (n) => `192.0.2.${10 + n}`;
const ready = (yes, no = 'False') => [{ type: 'Ready', status: yes ? 'True' : no }];

/**
 * Host n is cp-n. Each is healthy, unless it says: down, learner, unstarted, noMember, noNode, noMachine, noNodeRef,
 * noHook, deleting, cordoned, unrouted, silent, leaseAge, alarm, version, status, hash, machine, flags, containers.
 */
export const healthy = (count, changes = {}) => Array.from({ length: count }, (_, index) => changes[index + 1] ?? {});

const isRancher = (flavour) => flavour === 'k3s' || flavour === 'rke2';

export function nodeOf(n, host = {}, { flavour } = {}) {
  const labels = { 'node-role.kubernetes.io/control-plane': isRancher(flavour) ? 'true' : '' };
  if (isRancher(flavour) && !host.noMember) labels['node-role.kubernetes.io/etcd'] = 'true';
  return {
    apiVersion: 'v1',
    kind: 'Node',
    metadata: { name: `cp-${n}`, labels, annotations: host.nodeAnnotations },
    spec: { providerID: `example://cp-${n}`, unschedulable: host.cordoned },
    status: {
      addresses: [{ type: 'InternalIP', address: ipOf(n) }],
      conditions: ready(!host.down && !host.silent, host.silent && 'Unknown'),
      nodeInfo: { kubeletVersion: isRancher(flavour) ? `v1.33.4+${flavour === 'k3s' ? 'k3s1' : 'rke2r1'}` : 'v1.33.4' },
    },
  };
}

export function machineOf(n, host = {}, { flavour, apiVersion = 'v1beta2' } = {}) {
  const metadata = {
    name: `m-${n}`,
    namespace: 'default',
    creationTimestamp: `2026-01-0${n}T00:00:00Z`,
    deletionTimestamp: host.deleting ? `2026-01-05T11:0${n}:00Z` : undefined,
  };
  const status = {
    nodeRef: host.noNodeRef ? undefined : { name: `cp-${n}` },
    addresses: [{ type: 'InternalIP', address: ipOf(n) }],
    conditions: host.conditions,
    certificatesExpiryDate: host.certificatesExpire,
  };
  if (flavour === 'openshift') {
    const labels = { 'machine.openshift.io/cluster-api-machine-role': 'master' };
    const spec = { lifecycleHooks: { preDrain: host.noHook ? [] : [{ name: 'EtcdQuorumOperator' }] } };
    return {
      apiVersion: 'machine.openshift.io/v1beta1',
      kind: 'Machine',
      metadata: { ...metadata, labels },
      spec,
      status,
    };
  }
  const labels = {
    ...CLUSTER_LABEL,
    'cluster.x-k8s.io/control-plane': '',
    'cluster.x-k8s.io/control-plane-name': 'prod',
  };
  const annotations = { ...(host.noHook ? {} : { [`${HOOKS}/kcp-cleanup`]: '' }), ...host.annotations };
  return {
    apiVersion: `cluster.x-k8s.io/${apiVersion}`,
    kind: 'Machine',
    metadata: { ...metadata, labels, annotations },
    spec: { clusterName: 'prod', providerID: `example://cp-${n}`, version: host.version ?? 'v1.33.4' },
    status,
  };
}

export const kcpOf = ({ spec, status, metadata, config } = {}) => ({
  apiVersion: 'controlplane.cluster.x-k8s.io/v1beta2',
  kind: 'KubeadmControlPlane',
  metadata: { name: 'prod', namespace: 'default', labels: CLUSTER_LABEL, ...metadata },
  spec: { replicas: 3, version: 'v1.33.4', kubeadmConfigSpec: { clusterConfiguration: config }, ...spec },
  status,
});

/** A host whose API server names these hosts' members, or other addresses. */
export const using = (...servers) => ({
  flags: [`--etcd-servers=${servers.map((one) => `https://${typeof one === 'number' ? ipOf(one) : one}:2379`)}`],
});

export const crashLooping = {
  containers: [{ name: 'kube-apiserver', restartCount: 2000, state: { waiting: { reason: 'CrashLoopBackOff' } } }],
};

function podsOf(n, host, { flavour, external, etcdVersion = '3.5.26' }) {
  if (flavour === 'k3s' || host.noNode) return [];
  const pod = (component, working, container) => ({
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: {
      name: `${component}-cp-${n}`,
      ...(flavour === 'openshift'
        ? { namespace: `openshift-${component}`, labels: { app: component } }
        : { namespace: 'kube-system', labels: { component } }),
    },
    spec: { nodeName: `cp-${n}`, containers: [{ name: component, ...container }] },
    status: {
      podIP: ipOf(n),
      hostIP: ipOf(n),
      conditions: ready(working && !host.silent),
      containerStatuses: host.containers,
    },
  });
  const servers = `--etcd-servers=https://${external ? '198.51.100.1' : '127.0.0.1'}:2379`;
  const apiServer = pod('kube-apiserver', !host.down, { command: [servers, ...(host.flags ?? [])] });
  const etcd = pod('etcd', !host.down && !host.noMember, { image: `registry.example.test:5000/etcd:${etcdVersion}-0` });
  return external ? [apiServer] : [apiServer, etcd];
}

const leaseOf = (n, seconds) => ({
  apiVersion: 'coordination.k8s.io/v1',
  kind: 'Lease',
  metadata: { name: `cp-${n}`, namespace: 'kube-node-lease' },
  spec: { leaseDurationSeconds: 40, renewTime: new Date(NOW - seconds * 1000).toISOString() },
});

function etcdOf(hosts, { flavour, leader = 1, etcdVersion = '3.5.26' }) {
  const members = hosts.map((host, index) => ({ ...host, n: index + 1 })).filter((host) => !host.noMember);
  const answering = members.filter((host) => !host.down && !host.unstarted);
  const from = ({ n }) => ({ endpoint: `https://${ipOf(n)}:2379`, memberId: idOf(n) });
  return {
    members: members.map(({ n, learner = false, unstarted }) => ({
      id: idOf(n),
      name: unstarted ? '' : isRancher(flavour) ? `cp-${n}-5f3a9c1e` : `cp-${n}`,
      peerUrls: [`https://${ipOf(n)}:2380`],
      clientUrls: unstarted ? [] : [`https://${ipOf(n)}:2379`],
      learner,
    })),
    statuses: answering.map((host) => ({
      ...from(host),
      ...{ clusterId: 7n, version: etcdVersion, leader: idOf(leader), revision: 900, appliedIndex: 1000 },
      ...{ learner: host.learner ?? false, errors: [], ...host.status },
    })),
    hashes: answering.map((host) => ({ ...from(host), revision: 900, compactRevision: 800, hash: 1, ...host.hash })),
    alarms: members.flatMap(({ n, alarm }) => (alarm ? { memberId: idOf(n), alarm } : [])),
  };
}

/** Options: flavour (k3s, rke2, openshift), etcd (false, or what to lay over it), external, separate, kcp, cluster, live. */
export function clusterOf(hosts, options = {}) {
  const each = (make) => hosts.flatMap((host, index) => make(index + 1, host, options) ?? []);
  const config = options.external ? { etcd: { external: { endpoints: ['https://198.51.100.1:2379'] } } } : undefined;
  const cluster = { apiVersion: 'cluster.x-k8s.io/v1beta2', kind: 'Cluster' };
  const management = [
    each((n, host) => (host.noMachine || isRancher(options.flavour) ? undefined : machineOf(n, host, options))),
    options.flavour ? [] : [kcpOf({ config, ...options.kcp })],
    options.flavour
      ? []
      : [
          {
            ...cluster,
            metadata: { name: 'prod', namespace: 'default', ...options.cluster },
            spec: { paused: options.paused },
          },
        ],
  ];
  const routed = (host) => host.routed ?? !(host.down || host.unrouted || host.unstarted || host.learner);
  const addresses = each((n, host) => (routed(host) ? { ip: ipOf(n) } : undefined));
  const workload = [
    each((n, host) => (host.noNode ? undefined : nodeOf(n, host, options))),
    options.pods === false ? [] : each(podsOf),
    each((n, { leaseAge }) => (leaseAge === undefined ? undefined : leaseOf(n, leaseAge))),
    {
      apiVersion: 'v1',
      kind: 'Endpoints',
      metadata: { name: 'kubernetes', namespace: 'default' },
      subsets: [{ addresses }],
    },
  ];
  const etcd = options.etcd === false || options.external ? undefined : { ...etcdOf(hosts, options), ...options.etcd };
  // Through the stored format and back, as a dump would.
  const evidence = evidenceSchema.decode(evidenceSchema.encode({ controlPlane: { etcd, ...options.evidence } }));
  const saved = !options.live;
  if (!options.separate) return viewOf([management, workload], { saved, evidence });
  // Its own Node has the name of a workload Node.
  const view = viewOf([management, { ...nodeOf(1), spec: { providerID: 'other://1' } }], { saved });
  if (options.separate !== 'unread') view.workloads.set('default/prod', viewOf(workload, { saved, evidence }));
  return view;
}

export function removal(step, n, hosts, options = {}) {
  const actor = options.actor ?? ADMIN;
  return step === 'delete-machine'
    ? { type: 'remove-host', step, actor, machine: parsed(machineOf(n, hosts[n - 1], options)) }
    : { type: 'remove-host', step, actor, node: parsed(nodeOf(n, hosts[n - 1], options)) };
}

export function update(before, after) {
  return { type: 'write', actor: ADMIN, before: parsed(before), after: parsed(after), raw: { before, after } };
}

/** The verdict, and the findings that refuse or warn. */
export function judged(view, change) {
  const all = RULES.flatMap((rule) => rule.judge?.(view, change, contextOf()) ?? []);
  const findings = all.filter(({ verdict, warning }) => verdict !== 'allow' || warning);
  const verdict = worstOf(all);
  const text = all.map(({ message, remedy }) => `${message}\n${remedy ?? ''}`).join('\n');
  return { verdict: verdict === 'allow' && findings.length > 0 ? 'warn' : verdict, findings, text };
}

export const checked = (view, workload) =>
  RULES.flatMap((rule) => rule.check?.(view, { ...contextOf(), workload }) ?? []);
export { NOW };
