import * as z from 'zod';
import { amount, conditions, cpuAndMemory, flag, many, maybe, objectFields, part, text } from './fields.ts';

const addresses = many(z.object({ type: text, address: z.string() }));
const nodeRef = maybe(z.object({ name: z.string() }));

export const node = z.object({
  ...objectFields,
  spec: part({
    providerID: text,
    unschedulable: flag,
    /** Only those that keep pods away, and that no condition shows. A cordon's is the only record of its time. */
    taints: many(z.object({ key: z.string(), value: text, effect: text, timeAdded: text })).transform((taints) =>
      taints.filter(
        ({ key, effect }) =>
          effect !== 'PreferNoSchedule' && !/^node\.kubernetes\.io\/(not-ready|unreachable)$/.test(key),
      ),
    ),
  }),
  status: part({
    allocatable: part(cpuAndMemory.shape),
    addresses,
    conditions: conditions.transform((all) => all.filter(({ type }) => type === 'Ready' || type === 'EtcdIsVoter')),
    nodeInfo: part({ kubeletVersion: text, osImage: text, bootID: text }),
  }),
});
export type Node = z.output<typeof node>;

export const machine = z.object({
  ...objectFields,
  spec: part({
    clusterName: text,
    providerID: text,
    version: text,
    deletion: maybe(z.object({ nodeDrainTimeoutSeconds: amount })),
    /** v1beta1's way to say it. */
    nodeDrainTimeout: text,
  }),
  status: part({ nodeRef, addresses, conditions, v1beta2: part({ conditions }), certificatesExpiryDate: text }),
});
export type Machine = z.output<typeof machine>;

/** A Machine of the Machine API, which Cluster API's is descended from. */
export const machineApiMachine = z.object({
  ...objectFields,
  spec: part({ providerID: text, lifecycleHooks: part({ preDrain: many(z.object({ name: text, owner: text })) }) }),
  status: part({ nodeRef, addresses }),
});
export type AnyMachine = Machine | z.output<typeof machineApiMachine>;

export const cluster = z.object({
  ...objectFields,
  spec: part({
    paused: flag,
    controlPlaneEndpoint: part({ host: text, port: amount }),
    controlPlaneRef: maybe(z.object({ kind: text, name: text })),
    topology: part({
      version: text,
      controlPlane: part({ replicas: amount }),
      classRef: part({ name: text, namespace: text }),
      /** v1beta1's way to name it. */
      class: text,
      classNamespace: text,
    }),
  }),
});
export type Cluster = z.output<typeof cluster>;

export const clusterClass = z.object({
  ...objectFields,
  spec: part({
    kubernetesVersions: many(z.string()),
    upgrade: part({ external: part({ generateUpgradePlanExtension: text }) }),
  }),
});

/** Other flags may carry credentials. */
const KEPT_FLAGS = ['advertise-address', 'shutdown-delay-duration'] as const;
type KeptFlags = Partial<Record<(typeof KEPT_FLAGS)[number], string>>;

/** A map in v1beta1 and a list in v1beta2. */
const extraArgs = z
  .union([z.array(z.object({ name: z.string(), value: text })), z.record(z.string(), z.unknown())])
  .nullish()
  .transform((args): KeptFlags => {
    const kept: KeptFlags = {};
    for (const flag of KEPT_FLAGS) {
      const value = Array.isArray(args) ? args.findLast(({ name }) => name === flag)?.value : args?.[flag];
      if (typeof value === 'string') kept[flag] = value;
    }
    return kept;
  });

export const kubeadmControlPlane = z.object({
  ...objectFields,
  spec: part({
    replicas: amount,
    version: text,
    kubeadmConfigSpec: part({
      clusterConfiguration: part({
        controlPlaneEndpoint: text,
        apiServer: part({ certSANs: many(z.string()), extraArgs }),
        etcd: part({ local: part({ imageTag: text }), external: part({ endpoints: many(z.string()) }) }),
        featureGates: part({ EtcdLearnerMode: flag }),
      }),
      joinConfiguration: part({ controlPlane: part({ localAPIEndpoint: part({ advertiseAddress: text }) }) }),
    }),
  }),
  status: part({
    version: text,
    replicas: amount,
    initialized: flag,
    initialization: part({ controlPlaneInitialized: flag }),
    updatedReplicas: amount,
    upToDateReplicas: amount,
    conditions: conditions.transform((all) => all.filter(({ type }) => type === 'Initialized')),
  }),
});
export type KubeadmControlPlane = z.output<typeof kubeadmControlPlane>;

export function hasExternalEtcd({ spec }: KubeadmControlPlane): boolean {
  return spec.kubeadmConfigSpec.clusterConfiguration.etcd.external.endpoints.length > 0;
}

export const lease = z.object({
  ...objectFields,
  spec: part({ holderIdentity: text, leaseDurationSeconds: amount, acquireTime: text, renewTime: text }),
});
export type Lease = z.output<typeof lease>;
