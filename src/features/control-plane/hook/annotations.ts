// What the guard writes on a Machine: its hook, and what that is waiting for.
import * as z from 'zod';
import type { KubeClient, RequestSettings } from '../../../kube/api/client.ts';
import { ignoring } from '../../../kube/api/errors.ts';
import { pathOf } from '../../../kube/api/paths.ts';
import { GUARD_NAME, OWN_HOOKS } from '../../../kube/marks.ts';
import { jsonAnnotation, type KubeObject } from '../../../kube/objects/fields.ts';
import type { Machine } from '../../../kube/objects/hosts.ts';

/** For people. It stays on a deleting Machine that was released, which therefore never gets the hook again. */
export const RETIREMENT = 'kube-interlock.dev/retirement';
/** `clusterctl move` waits while any object has it. Otherwise the hook would go where no guard may run. */
const BLOCK_MOVE = 'clusterctl.cluster.x-k8s.io/block-move';

/** Earlier releases recorded a retirement on its Machine, and not on its Node. */
const RETIREMENT_STATE = 'kube-interlock.dev/retirement-state';
const withHelper = z.object({ version: z.literal(1), helperAt: z.number() });

type Annotations = Record<string, string | null>;

export function hasOwnHook({ metadata }: KubeObject): boolean {
  return OWN_HOOKS.some((hook) => hook in metadata.annotations);
}

export function hasEarlierHelper(machine: Machine): boolean {
  return jsonAnnotation(machine, RETIREMENT_STATE, withHelper) !== undefined;
}

export async function showProgress(client: KubeClient, machine: Machine, message: string): Promise<void> {
  if (machine.metadata.annotations[RETIREMENT] === message) return;
  const metadata = { uid: machine.metadata.uid, annotations: { [RETIREMENT]: message } };
  await client.patch(pathOf('Machine', machine), 'merge', { metadata }).catch(ignoring(404));
}

/** Rejects with a conflict if the Machine has changed since it was read. */
export async function setHook(
  client: KubeClient,
  machine: Machine,
  hook: string,
  settings?: RequestSettings,
): Promise<void> {
  const { annotations } = machine.metadata;
  if (hook in annotations && BLOCK_MOVE in annotations) return;
  const wanted: Annotations = { ...withoutHooks(), [hook]: GUARD_NAME };
  if (!(BLOCK_MOVE in annotations)) wanted[BLOCK_MOVE] = GUARD_NAME;
  await annotate(client, machine, wanted, machine.metadata.resourceVersion, settings);
}

/** `message` stays on the Machine. Rejects with a conflict if the Machine has changed since it was read, unless `force`. */
export async function dropHook(
  client: KubeClient,
  machine: Machine,
  { message, force = false }: { message?: string; force?: boolean } = {},
): Promise<void> {
  const wanted: Annotations = { ...withoutHooks(), [RETIREMENT]: message ?? null };
  if (machine.metadata.annotations[BLOCK_MOVE] === GUARD_NAME) wanted[BLOCK_MOVE] = null;
  await annotate(client, machine, wanted, force ? undefined : machine.metadata.resourceVersion);
}

function withoutHooks(): Annotations {
  return Object.fromEntries(OWN_HOOKS.map((hook) => [hook, null]));
}

async function annotate(
  client: KubeClient,
  machine: Machine,
  annotations: Annotations,
  resourceVersion: string | undefined,
  settings?: RequestSettings,
): Promise<void> {
  const patch = { metadata: { uid: machine.metadata.uid, resourceVersion, annotations } };
  await client.patch(pathOf('Machine', machine), 'merge', patch, settings).catch(ignoring(404));
}
