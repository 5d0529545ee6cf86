import * as z from 'zod';
import { container, hookTemplate } from './containers.ts';
import {
  amount,
  conditions,
  flag,
  intOrString,
  labelSelector,
  many,
  maybe,
  metadataFields,
  nodeSelector,
  objectFields,
  part,
  rare,
  stringMap,
  text,
} from './fields.ts';

const present = maybe(z.object({}));

const volume = z.object({
  persistentVolumeClaim: maybe(z.object({ claimName: z.string() })),
  awsElasticBlockStore: present,
  gcePersistentDisk: present,
  azureDisk: present,
  cinder: present,
  vsphereVolume: present,
  iscsi: present,
  rbd: present,
  fc: present,
});

/** Without its message, which may be the end of the container's log. */
const terminated = maybe(z.object({ reason: text, exitCode: amount, finishedAt: text }));

const containerStatus = z.object({
  name: z.string(),
  restartCount: amount,
  state: part({ running: maybe(z.object({ startedAt: text })), waiting: maybe(z.object({ reason: text })) }),
  lastState: rare(z.object({ terminated }), (state) => state.terminated),
});

const toleration = z.object({ key: text, operator: text, value: text, effect: text });
export type Toleration = z.output<typeof toleration>;

/** Without the two that the API server gives every pod, for a Node that is not ready. */
const tolerations = z
  .array(toleration)
  .transform((all) => all.filter(({ key = '' }) => !/^node\.kubernetes\.io\/(not-ready|unreachable)$/.test(key)));

const affinity = z.object({
  nodeAffinity: maybe(z.object({ requiredDuringSchedulingIgnoredDuringExecution: maybe(nodeSelector) })),
});

export const pod = z.object({
  ...objectFields,
  metadata: part({ ...metadataFields, finalizers: maybe(z.array(z.string())) }),
  spec: part({
    nodeName: text,
    nodeSelector: rare(z.record(z.string(), z.coerce.string()), (labels) => Object.keys(labels).length),
    affinity: rare(affinity, ({ nodeAffinity }) => nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution),
    tolerations: rare(tolerations, ({ length }) => length),
    hostNetwork: flag,
    terminationGracePeriodSeconds: amount,
    readinessGates: many(z.object({ conditionType: z.string() })),
    containers: many(container),
    /** Only claims and block devices: the volumes that a second pod may be unable to mount. */
    volumes: many(volume).transform((volumes) => volumes.filter((one) => Object.values(one).some(Boolean))),
  }),
  status: part({
    phase: text,
    hostIP: text,
    podIP: text,
    podIPs: many(z.object({ ip: z.string() })),
    startTime: text,
    conditions,
    containerStatuses: many(containerStatus),
  }),
});
export type Pod = z.output<typeof pod>;

export const replicaSet = z.object({
  ...objectFields,
  spec: part({ replicas: amount, selector: maybe(labelSelector), template: hookTemplate }),
  status: part({ conditions }),
});
export type ReplicaSet = z.output<typeof replicaSet>;

export const statefulSet = z.object({ ...objectFields, spec: part({ replicas: amount, template: hookTemplate }) });

export const deployment = z.object({
  ...objectFields,
  spec: part({
    replicas: amount,
    strategy: part({ type: text, rollingUpdate: part({ maxSurge: intOrString }) }),
    template: part({ metadata: part({ labels: stringMap() }) }),
  }),
});
export type Deployment = z.output<typeof deployment>;

export const disruptionBudget = z.object({
  ...objectFields,
  spec: part({
    selector: maybe(labelSelector),
    minAvailable: intOrString,
    maxUnavailable: intOrString,
    unhealthyPodEvictionPolicy: text,
  }),
  status: part({
    observedGeneration: amount,
    disruptionsAllowed: amount,
    currentHealthy: amount,
    desiredHealthy: amount,
    expectedPods: amount,
  }),
});
export type DisruptionBudget = z.output<typeof disruptionBudget>;

export const volumeClaim = z.object({ ...objectFields, spec: part({ accessModes: many(z.string()) }) });

export const persistentVolume = z.object({
  ...objectFields,
  spec: part({
    claimRef: maybe(z.object({ namespace: text, name: text })),
    nodeAffinity: maybe(z.object({ required: maybe(nodeSelector) })),
    local: present,
    hostPath: present,
  }),
});
export type PersistentVolume = z.output<typeof persistentVolume>;

export function claimsOf({ spec }: Pod): string[] {
  return spec.volumes.flatMap(({ persistentVolumeClaim }) => persistentVolumeClaim?.claimName ?? []);
}

export function isFinished({ status }: Pod): boolean {
  return status.phase === 'Succeeded' || status.phase === 'Failed';
}

/** Neither terminating nor finished. */
export function isLive(pod: Pod): boolean {
  return !pod.metadata.deletionTimestamp && !isFinished(pod);
}

/** The API's copy of a static pod. Deleting it stops nothing. */
export function isMirror({ metadata }: Pod): boolean {
  return 'kubernetes.io/config.mirror' in metadata.annotations;
}
