// One ReplicaSet for each host, so that Kubernetes itself brings a guard pod back. A drain skips a DaemonSet's pod, and
// a Deployment's would move to another host. The Node does not own it: a voter outlives its Node.
import { createHash } from 'node:crypto';
import type { V1ResourceRequirements, V1Toleration } from '@kubernetes/client-node';
import { OWN_LABELS } from '../../../kube/marks.ts';
import type { Node } from '../../../kube/objects/hosts.ts';
import { DRAIN_TAINTS } from '../../../kube/scheduling.ts';
import { COMPONENT, GUARD_POD, guardSetName } from '../../../topology/guard-pods.ts';
import type { Image } from '../image.ts';
import { READINESS_PORT } from './readiness.ts';

export const CONTAINER = 'guard-pod';
/** The label that ties a pod to its ReplicaSet, and puts it under the budget. */
export const HOST = 'kube-interlock.dev/host';
/** The image that was asked for: a policy may rewrite it on its way in. */
export const IMAGE = 'kube-interlock.dev/image';
/** A digest of the pod's spec, on the ReplicaSet and on each pod that was made from it. */
export const TEMPLATE = 'kube-interlock.dev/template';

export interface GuardPodOptions {
  image: Image;
  resources: V1ResourceRequirements;
  /** The host's own, if it depends on the host's member. */
  apiServer: string | undefined;
}

export interface GuardSet {
  metadata: { name: string; labels: Record<string, string>; annotations: { [TEMPLATE]: string } };
  spec: object;
}

export function guardReplicaSet(node: Node, options: GuardPodOptions): GuardSet {
  const name = guardSetName(node.metadata.name);
  const selected = { [COMPONENT]: GUARD_POD, [HOST]: name };
  const spec = podSpecFor(node, options);
  const digest = { [TEMPLATE]: createHash('sha256').update(JSON.stringify(spec)).digest('hex').slice(0, 16) };
  const metadata = {
    // Cluster API's drain skips it: a Machine has a gate of its own.
    labels: { ...OWN_LABELS, ...selected, 'cluster.x-k8s.io/drain': 'skip' },
    annotations: {
      ...digest,
      [IMAGE]: options.image.image,
      'descheduler.alpha.kubernetes.io/prefer-no-eviction': 'true',
    },
  };
  return {
    metadata: { name, labels: { ...OWN_LABELS, ...selected }, annotations: digest },
    spec: { replicas: 1, selector: { matchLabels: selected }, template: { metadata, spec } },
  };
}

function podSpecFor(
  node: Node,
  { image: { image, imagePullPolicy, ...fromGuard }, resources, apiServer }: GuardPodOptions,
): object {
  // With `nodeName` it would skip the scheduler, and so come back past the cordon.
  const onHost = { matchFields: [{ key: 'metadata.name', operator: 'In', values: [node.metadata.name] }] };
  return {
    ...fromGuard,
    affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [onHost] } } },
    tolerations: tolerationsFor(node),
    // It is gone once it is evicted, whether or not its kubelet is there to say so.
    terminationGracePeriodSeconds: 0,
    // Some distributions answer /readyz only to a caller that they know. Its ServiceAccount has no role.
    automountServiceAccountToken: apiServer !== undefined,
    enableServiceLinks: false,
    securityContext: { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } },
    containers: [
      {
        name: CONTAINER,
        image,
        imagePullPolicy,
        args: apiServer ? ['guard-pod', apiServer] : ['guard-pod'],
        resources,
        readinessProbe: apiServer && { httpGet: { port: READINESS_PORT }, periodSeconds: 2, timeoutSeconds: 3 },
        securityContext: {
          allowPrivilegeEscalation: false,
          readOnlyRootFilesystem: true,
          capabilities: { drop: ['ALL'] },
        },
      },
    ],
  };
}

/** Every taint of the host's own, but none that marks a drain, or a kubelet that would turn the pod away. */
function tolerationsFor({ spec }: Node): V1Toleration[] {
  const own = spec.taints.filter(
    ({ key, effect }) =>
      effect === 'NoSchedule' && !DRAIN_TAINTS.includes(key) && !key.startsWith('node.kubernetes.io/'),
  );
  const keys = new Set(['node-role.kubernetes.io/control-plane', ...own.map(({ key }) => key)]);
  return [
    { operator: 'Exists', effect: 'NoExecute' },
    ...[...keys].sort().map((key) => ({ key, operator: 'Exists', effect: 'NoSchedule' })),
  ];
}
