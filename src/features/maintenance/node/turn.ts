// Whether a Node may be taken out of service now, and the cordon that makes the other hosts wait for it.
import type { Finding } from '../../../engine/rule.ts';
import { targetName } from '../../../kube/target.ts';
import { reserve, unreserve } from '../../../kube/reservation.ts';
import { TURN, TURN_SECONDS } from '../../control-plane/index.ts';
import { answer, askRemoval, powerOff, worstFirst } from '../can-remove.ts';
import type { NodeJob } from './job.ts';
import { DONE, type Progress } from './waiting.ts';

export type Gate = (job: NodeJob) => Promise<Progress>;

/** By the rules of `can-remove`. */
export async function mayGoDown({ cluster, target }: NodeJob): Promise<Progress> {
  const { findings } = await askRemoval(cluster, target);
  return progressOf(findings);
}

/** By the same rules, but for those of a drain: the host's pods stay. */
export async function mayRestartComponents({ cluster, node, target }: NodeJob): Promise<Progress> {
  const change = powerOff(node);
  return progressOf(answer(cluster, await cluster.look(change), change, targetName(target)));
}

/** Cordons a host under the webhook's own reservation, which then passes to the cordon. */
export function cordonInTurn(job: NodeJob, gate: Gate): Promise<void> {
  const { cluster, name } = job;
  return job.waitFor(async () => {
    const before = await gate(job);
    if ('waitingFor' in before || (await job.currentNode()).spec.unschedulable) return before;
    const claim = { ...TURN, holder: name, seconds: TURN_SECONDS };
    const turn = await reserve(cluster, claim, AbortSignal.timeout(TURN_SECONDS * 1000));
    if (!turn.won) {
      return { waitingFor: `control-plane-budget: the removal of ${turn.holder} was admitted a moment ago.` };
    }
    try {
      // Another host may have been cordoned since the last answer.
      const since = await gate(job);
      if ('done' in since) await cordon(job);
      return since;
    } finally {
      await unreserve(cluster, turn.lease);
    }
  });
}

/** Cordons a Node once it may go down. Workers take no turns. */
export function cordonToGoDown(job: NodeJob, isHost: boolean): Promise<void> {
  if (isHost) return cordonInTurn(job, mayGoDown);
  return job.waitFor(async () => {
    const progress = await mayGoDown(job);
    if ('done' in progress) await cordon(job);
    return progress;
  });
}

function cordon(job: NodeJob): Promise<void> {
  return job.patchNode({ spec: { unschedulable: true } });
}

function progressOf(findings: readonly Finding[]): Progress {
  const [worst] = worstFirst(findings);
  if (!worst || worst.verdict === 'allow') return DONE;
  return { waitingFor: `${worst.rule}: ${worst.message}\n${worst.remedy ?? ''}`.trim() };
}
