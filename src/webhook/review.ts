import * as z from 'zod';
import { parse } from '../base/parse.ts';
import type { Actor, Change } from '../kube/change.ts';
import { isKind, isMachine, kindOf, KINDS } from '../kube/kinds.ts';
import { amount, type KubeObject, kubeObject, many, part, text } from '../kube/objects/fields.ts';
import { asksMemberRemoval } from '../topology/roles.ts';

export const REVIEW_VERSION = 'admission.k8s.io/v1';

const preconditions = part({ uid: text, resourceVersion: text });

const reviewSchema = z.object({
  apiVersion: z.literal(REVIEW_VERSION),
  kind: z.literal('AdmissionReview'),
  request: z.object({
    uid: z.string().min(1).max(256),
    kind: z.object({ group: z.string().default(''), version: z.string(), kind: z.string() }),
    resource: z.object({ group: z.string().default(''), resource: z.string() }),
    subResource: z.string().optional(),
    name: z.string().default(''),
    namespace: z.string().default(''),
    operation: z.enum(['CREATE', 'UPDATE', 'DELETE', 'CONNECT']),
    userInfo: z.object({ username: z.string().default(''), groups: z.array(z.string()).nullish() }).prefault({}),
    object: z.unknown().optional(),
    oldObject: z.unknown().optional(),
    dryRun: z.boolean().nullish(),
    options: z.object({ fieldManager: z.string().optional(), preconditions, gracePeriodSeconds: amount }).nullish(),
  }),
});
type Request = z.output<typeof reviewSchema>['request'];

const eviction = part({
  metadata: part({ annotations: part({ 'requested-by': text }) }),
  deleteOptions: part({ dryRun: many(z.string()), preconditions }),
});
const scale = z.object({ spec: z.object({ replicas: z.number().default(0) }).prefault({}) });

const owned = z.object({}).optional();
const ownedFields = part({
  'f:metadata': part({ 'f:annotations': part({ 'f:cluster.x-k8s.io/machine': owned }) }),
  'f:spec': part({ 'f:unschedulable': owned }),
});
const fieldOwners = part({ metadata: part({ managedFields: many(z.object({ fieldsV1: ownedFields })) }) });

export interface Review {
  uid: string;
  namespace: string;
  dryRun: boolean;
  /** Unset for a request that no rule is about. */
  change: Change | undefined;
}

/** Throws an InputError that names what is wrong with it. */
export function parseReview(document: unknown): Review {
  const { request } = parse(reviewSchema, document, 'not a usable AdmissionReview');
  const actor = {
    username: request.userInfo.username,
    groups: request.userInfo.groups ?? [],
    fieldManager: request.options?.fieldManager,
  };
  return {
    uid: request.uid,
    namespace: request.namespace,
    dryRun: isDryRun(request),
    change: changeOf(request, actor),
  };
}

function isDryRun({ dryRun, subResource, object }: Request): boolean {
  if (subResource !== 'eviction') return dryRun === true;
  // `kubectl drain --dry-run=server` says so only inside the Eviction.
  const { deleteOptions } = parse(eviction, object, 'request.object');
  return dryRun === true || deleteOptions.dryRun.length > 0;
}

function changeOf(request: Request, actor: Actor): Change | undefined {
  const { operation, subResource, namespace, name } = request;
  const resource = [request.resource.resource, request.resource.group].filter(Boolean).join('.');
  if (resource === 'pods' && subResource === 'eviction') {
    const { metadata, deleteOptions } = parse(eviction, request.object, 'request.object');
    const { preconditions } = deleteOptions;
    const requestedBy = metadata.annotations['requested-by'];
    return { actor, type: 'remove-pod', by: 'eviction', namespace, name, preconditions, requestedBy };
  }
  if (resource === 'kubeadmcontrolplanes.controlplane.cluster.x-k8s.io' && subResource === 'scale') {
    const from = parse(scale, request.oldObject, 'request.oldObject').spec.replicas;
    const to = parse(scale, request.object, 'request.object').spec.replicas;
    return { actor, type: 'scale-control-plane', namespace, name, from, to };
  }
  if (subResource || operation === 'CONNECT') return undefined;
  return operation === 'DELETE' ? deletion(request, resource, actor) : write(request, actor);
}

function deletion(request: Request, resource: string, actor: Actor): Change {
  const object = objectOf(request, 'oldObject');
  const { namespace, name } = object.metadata;
  // The items of a collection are reviewed one by one, each with an empty name.
  const by = request.name ? 'delete' : 'delete-collection';
  if (isKind(object, 'Pod')) {
    return {
      actor,
      type: 'remove-pod',
      by,
      namespace,
      name,
      pod: object,
      preconditions: request.options?.preconditions,
      forced: request.options?.gracePeriodSeconds === 0,
    };
  }
  if (isKind(object, 'Node')) return { actor, type: 'remove-host', step: 'delete-node', node: object };
  if (isMachine(object)) {
    return { actor, type: 'remove-host', step: 'delete-machine', machine: object };
  }
  return { actor, type: 'delete', object, resource };
}

function write(request: Request, actor: Actor): Change {
  const after = objectOf(request, 'object');
  const before = request.operation === 'UPDATE' ? objectOf(request, 'oldObject') : undefined;
  if (!before && isKind(after, 'Pod')) return { actor, type: 'create-pod', pod: after };
  if (before && isKind(before, 'Node') && isKind(after, 'Node')) {
    const removal = { actor, type: 'remove-host', node: after } as const;
    if (asksMemberRemoval(after) && !asksMemberRemoval(before)) return { ...removal, step: 'remove-member' };
    if (after.spec.unschedulable && !before.spec.unschedulable) {
      return { ...removal, step: 'cordon', byClusterApi: isCordonOfClusterApi(request) };
    }
  }
  return {
    actor,
    type: 'write',
    before,
    after,
    raw: { before: request.oldObject ?? undefined, after: request.object },
  };
}

/**
 * Cluster API acts in a workload cluster as its administrator, so no user name sets it apart. Its field manager does:
 * the one that owns the Node's Machine annotation now also owns the cordon.
 */
function isCordonOfClusterApi({ object, userInfo }: Request): boolean {
  // Other controllers' programs are called `manager` too.
  if (userInfo.username.startsWith('system:serviceaccount:')) return false;
  const { managedFields } = parse(fieldOwners, object, 'request.object').metadata;
  return managedFields.some(
    ({ fieldsV1 }) =>
      fieldsV1['f:spec']['f:unschedulable'] && fieldsV1['f:metadata']['f:annotations']['f:cluster.x-k8s.io/machine'],
  );
}

function objectOf(request: Request, field: 'object' | 'oldObject'): KubeObject {
  const { group, version, kind } = request.kind;
  const type = { apiVersion: group ? `${group}/${version}` : version, kind };
  const typed = Object.assign(parse(anObject, request[field], `request.${field}`), type);
  const known = kindOf(type);
  const object = parse<KubeObject>(known ? KINDS[known].schema : kubeObject, typed, `request.${field}`);
  // A new object's own namespace may still be empty. A Namespace is reviewed as if it were inside itself.
  if (kind !== 'Namespace') object.metadata.namespace ||= request.namespace;
  return object;
}

const anObject = z.custom<object>(
  (value) => typeof value === 'object' && value !== null && !Array.isArray(value),
  'expected an object',
);
