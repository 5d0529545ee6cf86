import * as z from 'zod';
import { configSchemaOf } from '../src/engine/features.ts';
import { FEATURES } from '../src/features/index.ts';

const text = z.string();
const name = text.min(1);
const enabled = z.boolean();
const strings = z.record(text, text);
/** A piece of a Kubernetes object, which the API server checks. */
const passedOn = z.looseObject({});
const list = z.array(passedOn);

const values = z.strictObject({
  image: z.strictObject({
    repository: name,
    tag: text,
    digest: text.regex(/^(sha256:[0-9a-f]{64})?$/),
    pullPolicy: z.enum(['Always', 'IfNotPresent', 'Never']),
  }),
  imagePullSecrets: z.array(z.strictObject({ name })),
  // The guard's own schema, so that Helm refuses a mistyped setting before any pod sees it.
  config: configSchemaOf(FEATURES),
  certificate: z.strictObject({ secretName: text, certManager: z.strictObject({ enabled, issuerRef: strings }) }),
  // `helm upgrade --reuse-values` leaves out the values that are new.
  endpoints: z.strictObject({ correct: enabled }).optional(),
  workloadClusters: z.strictObject({ enabled, repairKubeconfigs: enabled, namespaces: z.array(name) }),
  etcd: z.strictObject({ exec: enabled.optional(), namespace: text.optional(), secretName: text }),
  readers: z.array(z.looseObject({ kind: z.enum(['User', 'Group', 'ServiceAccount']), name })),
  createNamespace: enabled,
  replicas: z.int32().nonnegative(),
  resources: passedOn.optional(),
  priorityClassName: text,
  dnsPolicy: z.enum(['Default', 'ClusterFirst']),
  nodeSelector: strings,
  tolerations: list.optional(),
  affinity: passedOn.optional(),
  podAnnotations: strings,
  podLabels: strings,
  podSecurityContext: passedOn,
  extraEnv: list,
  extraVolumes: list,
  extraVolumeMounts: list,
  networkPolicy: z.strictObject({ enabled, webhookFrom: list, metricsFrom: list, egress: list }),
  monitoring: z.strictObject({
    serviceMonitor: z.strictObject({ enabled, interval: text.regex(/^\d+[sm]$/), labels: strings }),
    alerts: z.strictObject({ enabled, labels: strings }),
    dashboard: z.strictObject({ enabled, labels: strings }),
  }),
  uninstallHook: z.strictObject({ enabled, keepHistory: z.boolean().optional() }),
  // Helm adds this to the values of a chart that another depends on.
  global: passedOn.optional(),
});

/** The chart's values.schema.json. */
export function valuesSchema(): object {
  return z.toJSONSchema(values, { target: 'draft-7', io: 'input' });
}
