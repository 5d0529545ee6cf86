// Each schema in this folder is both a parser and a filter: a field that it does not name is dropped, so it is
// never cached and never dumped. What comes out is still a Kubernetes object, and parses again to itself.
import * as z from 'zod';

/** Kubernetes writes an empty field as `null`, or leaves it out. */
export function maybe<T>(schema: z.ZodType<T>): z.ZodOptional<z.ZodType<T | undefined>> {
  return schema
    .nullable()
    .transform((value) => value ?? undefined)
    .optional();
}

export function many<T>(item: z.ZodType<T>): z.ZodType<T[]> {
  return z
    .array(item)
    .nullish()
    .transform((items) => items ?? []);
}

/** A nested object that is always there once parsed, so that rules need no `?.` chains. */
export function part<Shape extends z.ZodRawShape>(shape: Shape): z.ZodType<z.output<z.ZodObject<Shape>>> {
  return z.preprocess((value) => value ?? {}, z.object(shape)).prefault({});
}

/** Left out unless it says something. For what most pods lack, where an empty value for each would add up. */
export function rare<T>(schema: z.ZodType<T>, matters: (value: T) => unknown): z.ZodOptional<z.ZodType<T | undefined>> {
  return schema
    .nullable()
    .transform((value) => (value !== null && matters(value) ? value : undefined))
    .optional();
}

export type StringMap = Record<string, string>;

export function stringMap(keep?: (key: string) => boolean): z.ZodType<StringMap> {
  return z
    .record(z.string(), z.string().nullable())
    .nullish()
    .transform((map) => {
      const kept: StringMap = {};
      for (const key in map) if (keep?.(key) ?? true) kept[key] = map[key] ?? '';
      return kept;
    });
}

export const text = maybe(z.string());
export const flag = maybe(z.boolean());
export const amount = maybe(z.number());
export const intOrString = maybe(z.union([z.number(), z.string()]));
export const cpuAndMemory = z.object({ cpu: maybe(z.coerce.string()), memory: maybe(z.coerce.string()) });

/** Any other annotation may hold anything, a whole manifest with its secrets included. */
const KEPT_ANNOTATION =
  /^(kube-interlock\.dev\/|[\w.-]*interlock[\w.-]*\/(protect|settle|last-backend|surge)$|kubeadm\.kubernetes\.io\/|kubernetes\.io\/config\.mirror$|([\w.-]+\.)?cluster\.x-k8s\.io(\/|$)|etcd\.[\w.-]+\/remove|machine\.[\w.-]+\/exclude-node-draining$)/;

/** How `managedFields` names the annotation that ends an override. */
const OVERRIDE_FIELD = 'f:kube-interlock.dev/override-until';

export const managedOverride = maybe(
  z.object({ 'f:annotations': maybe(z.object({ [OVERRIDE_FIELD]: maybe(z.object({})) })) }),
);
const managedEntry = z.object({ time: text, fieldsV1: part({ 'f:metadata': managedOverride }) });

export function ownsOverride(entry: unknown): boolean {
  const { fieldsV1 } = (entry ?? {}) as Partial<z.output<typeof managedEntry>>;
  return fieldsV1?.['f:metadata']?.['f:annotations']?.[OVERRIDE_FIELD] !== undefined;
}

/** Only the entries that show when an override was set. Nearly every object has none. */
const overrideWrites = z.preprocess((entries) => {
  const kept = Array.isArray(entries) ? entries.filter(ownsOverride) : [];
  return kept.length > 0 ? kept : undefined;
}, z.array(managedEntry).optional());

export const metadataFields = {
  name: z.string().default(''),
  /** Empty for a cluster-scoped object. */
  namespace: z.string().default(''),
  uid: z.string().default(''),
  resourceVersion: z.coerce.string().default(''),
  generation: amount,
  creationTimestamp: text,
  deletionTimestamp: text,
  labels: stringMap(),
  annotations: stringMap((key) => KEPT_ANNOTATION.test(key)),
  ownerReferences: many(
    z.object({ apiVersion: text, kind: z.string(), name: z.string(), uid: text, controller: flag }),
  ),
  managedFields: overrideWrites.optional(),
};

export const objectFields = { apiVersion: z.string(), kind: z.string(), metadata: part(metadataFields) };

/** Any object, of which only the metadata is kept. */
export const kubeObject = z.object(objectFields);
export type KubeObject = z.output<typeof kubeObject>;

export const conditions = many(
  z.object({ type: z.string(), status: z.string(), reason: text, message: text, lastTransitionTime: text }),
);
export type Condition = z.output<typeof conditions>[number];

const requirements = many(z.object({ key: z.string(), operator: z.string(), values: many(z.string()) }));

export const labelSelector = z.object({ matchLabels: stringMap(), matchExpressions: requirements });
export type LabelSelector = z.output<typeof labelSelector>;

export const nodeSelector = z.object({
  nodeSelectorTerms: many(z.object({ matchExpressions: requirements, matchFields: requirements })),
});
export type NodeSelector = z.output<typeof nodeSelector>;

export function conditionOf(all: readonly Condition[], type: string): Condition | undefined {
  return all.find((condition) => condition.type === type);
}

export function isTrue(all: readonly Condition[], type: string): boolean {
  return conditionOf(all, type)?.status === 'True';
}

export function controllerOf(object: KubeObject): KubeObject['metadata']['ownerReferences'][number] | undefined {
  return object.metadata.ownerReferences.find((owner) => owner.controller);
}

/** `pod/NAMESPACE/NAME` or `node/NAME`: how findings, records and the command line name an object. */
export function nameOf({ kind, metadata }: { kind: string; metadata: { namespace: string; name: string } }): string {
  return [kind.toLowerCase(), metadata.namespace, metadata.name].filter(Boolean).join('/');
}

/** A Lease's times must have six decimals. */
export function microTime(ms: number): string {
  return new Date(ms).toISOString().replace('Z', '000Z');
}

/** Undefined if the annotation is missing, or is not what `schema` describes. */
export function jsonAnnotation<T>({ metadata }: KubeObject, key: string, schema: z.ZodType<T>): T | undefined {
  try {
    return schema.parse(JSON.parse(metadata.annotations[key] ?? ''));
  } catch {
    return undefined;
  }
}
