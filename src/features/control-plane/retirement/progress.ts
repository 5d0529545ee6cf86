// What the guard writes on a Machine: its hook, and how far the retirement has come.
import * as z from 'zod';
import { causeOf } from '../../../base/errors.ts';
import type { KubeClient } from '../../../kube/api/client.ts';
import { ApiError, hasStatus, ignoring } from '../../../kube/api/errors.ts';
import { pathOf } from '../../../kube/api/paths.ts';
import { GUARD_NAME, OWN_HOOKS } from '../../../kube/marks.ts';
import { jsonAnnotation, type KubeObject } from '../../../kube/objects/fields.ts';
import type { Machine } from '../../../kube/objects/hosts.ts';

/** For people: what the hook is waiting for. */
export const RETIREMENT = 'kube-interlock.dev/retirement';
/** For the next leader. */
const RETIREMENT_STATE = 'kube-interlock.dev/retirement-state';

const progressSchema = z.object({
  version: z.literal(1),
  /** When the helper was first asked for. */
  helperAt: z.number().optional(),
  /** When the API server was first seen out of rotation. */
  unroutedAt: z.number().optional(),
});
export type Progress = Omit<z.output<typeof progressSchema>, 'version'>;

export function hasOwnHook({ metadata }: KubeObject): boolean {
  return OWN_HOOKS.some((hook) => hook in metadata.annotations);
}

/** State that cannot be read only costs a wait that starts over. */
export function progressOf(machine: Machine): Progress {
  const { version, ...progress } = jsonAnnotation(machine, RETIREMENT_STATE, progressSchema) ?? { version: 1 };
  return progress;
}

export async function showProgress(
  client: KubeClient,
  machine: Machine,
  message: string,
  progress: Progress,
): Promise<void> {
  const wanted = { [RETIREMENT]: message, [RETIREMENT_STATE]: JSON.stringify({ version: 1, ...progress }) };
  if (Object.entries(wanted).every(([key, value]) => machine.metadata.annotations[key] === value)) return;
  await annotate(client, machine, wanted);
}

/** Only on the Machine as it was read: a hook added to one that has begun to go could come too late to be safe. */
export async function setHook(client: KubeClient, machine: Machine, hook: string): Promise<void> {
  const hooks = Object.fromEntries(OWN_HOOKS.map((key) => [key, key === hook ? GUARD_NAME : null]));
  await annotate(client, machine, hooks, machine.metadata.resourceVersion).catch(ignoring(409));
}

/** `message` stays on the Machine, if it is given. */
export async function dropHook(
  client: KubeClient,
  machine: Machine,
  message?: string,
  ifVersion?: string,
): Promise<void> {
  const hooks = Object.fromEntries(OWN_HOOKS.map((key) => [key, null]));
  await annotate(client, machine, { ...hooks, [RETIREMENT]: message ?? null, [RETIREMENT_STATE]: null }, ifVersion);
}

async function annotate(
  client: KubeClient,
  machine: Machine,
  annotations: Record<string, string | null>,
  resourceVersion?: string,
): Promise<void> {
  const patch = { metadata: { uid: machine.metadata.uid, resourceVersion, annotations } };
  await client
    .patch(pathOf('Machine', machine), 'merge', patch)
    .catch(ignoring(404))
    .catch((error: unknown) => {
      if (!hasStatus(error, 403)) throw error;
      throw new ApiError(403, `${causeOf(error)}. The permission is in manifests/optional/retire.yaml`);
    });
}
