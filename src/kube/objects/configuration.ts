import * as z from 'zod';
import { container } from './containers.ts';
import { redactClusterConfiguration, redactKubeconfig } from './documents.ts';
import {
  amount,
  conditions,
  intOrString,
  labelSelector,
  managedOverride,
  many,
  maybe,
  metadataFields,
  objectFields,
  part,
  stringMap,
  text,
} from './fields.ts';

const KEPT_KEY =
  /^(kubeconfig|(kube)?config\.conf|ClusterConfiguration|status|ca\.crt|members\.json|KUBERNETES_SERVICE_(HOST|PORT)|k8s-api-server(-urls)?|k8s-kubeconfig-path)$/;

const data = stringMap((key) => KEPT_KEY.test(key)).transform((kept) => {
  for (const [key, value] of Object.entries(kept)) {
    if (key.startsWith('kubeconfig')) kept[key] = redactKubeconfig(value);
    if (key === 'ClusterConfiguration') kept[key] = redactClusterConfiguration(value);
    if (key === 'config.conf') kept[key] = value.match(/\bminSyncPeriod: [\w."']+/g)?.join('\n') ?? '';
  }
  return kept;
});

/** Who last wrote which key, and when. Of a DaemonSet, only who wrote its spec. */
const managedFields = many(
  z.object({
    manager: text,
    time: text,
    fieldsV1: part({
      'f:data': maybe(z.record(z.string(), z.object({}))),
      'f:spec': maybe(z.object({})),
      'f:metadata': managedOverride,
    }),
  }),
);

const metadata = part({ ...metadataFields, managedFields });

export const configMap = z.object({ ...objectFields, metadata, data });
export type ConfigMap = z.output<typeof configMap>;

export const daemonSet = z.object({
  ...objectFields,
  metadata,
  spec: part({
    selector: maybe(labelSelector),
    updateStrategy: part({ rollingUpdate: part({ maxSurge: intOrString }) }),
    template: part({
      spec: part({
        nodeSelector: stringMap(),
        containers: many(container),
        initContainers: many(container),
        volumes: many(z.object({ configMap: maybe(z.object({ name: text })) })),
      }),
    }),
  }),
  status: part({ desiredNumberScheduled: amount }),
});
export type DaemonSet = z.output<typeof daemonSet>;

/** Any object of which only the conditions are read. */
export const conditioned = z.object({ ...objectFields, status: part({ conditions }) });
