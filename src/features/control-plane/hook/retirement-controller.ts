import type { Runtime } from '../../../engine/feature.ts';
import { Controller, type Result } from '../../../kube/controller.ts';
import { keyOf } from '../../../kube/informer.ts';
import type { Machine } from '../../../kube/objects/hosts.ts';
import { hasOwnHook } from './annotations.ts';
import { HeldDeletion, STEP_PAUSE_MS } from './held-deletion.ts';
import { HOOK_KINDS, machineAt } from './wanted.ts';

const WHILE_CACHE_FILLS_MS = 2000;

/** Sees each deleting Machine through the hook. A step can take seconds, so these have a queue of their own. */
export function retirementController(runtime: Runtime): Controller {
  const { cluster: cache } = runtime;
  const deletions = new Map<string, HeldDeletion>();

  async function reconcile(key: string, signal: AbortSignal): Promise<Result> {
    const machine = machineAt(cache.view, key);
    if (!machine || !isHeld(machine)) {
      deletions.delete(key);
      return undefined;
    }
    if (!HOOK_KINDS.every((kind) => cache.view.covers(kind))) return { requeueAfter: WHILE_CACHE_FILLS_MS };
    const deletion = deletions.get(key) ?? new HeldDeletion(runtime);
    deletions.set(key, deletion);
    return { requeueAfter: await deletion.advance(machine, signal) };
  }

  return new Controller({
    name: 'retirement',
    workers: 64,
    longestBackoffMs: 5000,
    watch(enqueue, signal) {
      const add = (machines: readonly Machine[]): void => {
        for (const machine of machines.filter(isHeld)) enqueue(keyOf(machine), STEP_PAUSE_MS);
      };
      cache.onChange(
        ['Machine'],
        (_, changed) => add(changed ? [changed as Machine] : cache.view.list('Machine')),
        signal,
      );
      add(cache.view.list('Machine'));
    },
    reconcile,
  });
}

function isHeld(machine: Machine): boolean {
  return machine.metadata.deletionTimestamp !== undefined && hasOwnHook(machine);
}
