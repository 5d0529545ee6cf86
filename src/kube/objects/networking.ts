import * as z from 'zod';
import {
  amount,
  conditions,
  flag,
  intOrString,
  labelSelector,
  many,
  maybe,
  objectFields,
  part,
  stringMap,
  text,
} from './fields.ts';

export const service = z.object({
  ...objectFields,
  spec: part({
    type: text,
    clusterIP: text,
    externalTrafficPolicy: text,
    internalTrafficPolicy: text,
    selector: stringMap(),
    publishNotReadyAddresses: flag,
    ports: many(z.object({ name: text, port: amount, targetPort: intOrString })),
  }),
});
export type Service = z.output<typeof service>;

const targetRef = maybe(z.object({ kind: text, name: text, uid: text }));
const ports = many(z.object({ name: text, port: amount }));

export const endpoints = z.object({
  ...objectFields,
  /** Only the ready addresses. */
  subsets: many(z.object({ addresses: many(z.object({ ip: z.string(), targetRef })), ports })),
});

export const endpointSlice = z.object({
  ...objectFields,
  endpoints: many(z.object({ addresses: many(z.string()), conditions: part({ ready: flag }), targetRef })),
  ports,
});

const peers = many(z.object({ podSelector: maybe(labelSelector), namespaceSelector: maybe(labelSelector) }));

export const networkPolicy = z.object({
  ...objectFields,
  spec: part({
    podSelector: maybe(labelSelector),
    ingress: many(z.object({ from: peers })),
    egress: many(z.object({ to: peers })),
  }),
});

const backend = part({ service: maybe(z.object({ name: z.string() })) });

export const ingress = z.object({
  ...objectFields,
  spec: part({
    defaultBackend: backend,
    rules: many(z.object({ http: part({ paths: many(z.object({ backend })) }) })),
  }),
});

const backendRefs = many(z.object({ kind: text, namespace: text, name: z.string() }));

export const httpRoute = z.object({ ...objectFields, spec: part({ rules: many(z.object({ backendRefs })) }) });

const serviceRef = maybe(z.object({ namespace: z.string(), name: z.string(), port: amount }));

export const apiService = z.object({
  ...objectFields,
  spec: part({ service: serviceRef, group: text, version: text, caBundle: text, insecureSkipTLSVerify: flag }),
  status: part({ conditions }),
});
export type ApiService = z.output<typeof apiService>;

/** Without the URL and the path, which may be a webhook's only secret. */
const clientConfig = part({ service: serviceRef });

export const webhookConfiguration = z.object({
  ...objectFields,
  webhooks: many(
    z.object({
      name: z.string(),
      clientConfig: part({ service: serviceRef, caBundle: text }),
      failurePolicy: text,
      rules: many(
        z.object({
          operations: many(z.string()),
          apiGroups: many(z.string()),
          resources: many(z.string()),
          scope: text,
        }),
      ),
      namespaceSelector: maybe(labelSelector),
      objectSelector: maybe(labelSelector),
      matchConditions: many(z.object({ name: text })),
    }),
  ),
});
export type WebhookConfiguration = z.output<typeof webhookConfiguration>;

export const customResourceDefinition = z.object({
  ...objectFields,
  spec: part({
    conversion: part({ webhook: part({ clientConfig }) }),
    versions: many(z.object({ name: z.string(), served: flag })),
  }),
  status: part({ storedVersions: many(z.string()) }),
});
