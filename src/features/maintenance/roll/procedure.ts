import { repeatEvery } from '../../../base/waiting.ts';
import type { Node } from '../../../kube/objects/hosts.ts';
import type { ClusterView } from '../../../kube/view.ts';
import type { NodeJob } from '../node/job.ts';
import type { Plan } from '../plan/plan.ts';
import type { NodeState, RollRecord } from './record.ts';

/** What a roll does to each Node. A roll that is run again repeats the step that it was in. */
export interface Procedure {
  kind: RollRecord['kind'];
  /** For a dry run: what happens to a control-plane host, and to a worker. */
  steps: { host: string[]; worker: string[] };
  /** Throws if the roll must not begin. Otherwise the Nodes that it is for. */
  nodesIn(view: ClusterView): Node[];
  warnings?(view: ClusterView): string[];
  plan(nodes: ReadonlySet<string>): Promise<Plan>;
  /** Readies the Node for its change. */
  takeOut(job: NodeJob, say: Say): Promise<void>;
  change(job: NodeJob): Promise<void>;
  /** Waits until it serves as it did, but for the cordon. */
  bringBack(job: NodeJob, state: NodeState, say: Say): Promise<void>;
  /** Undoes what must not outlast a failure. */
  afterFailure?(job: NodeJob): Promise<void>;
}

/** Tells the operator something about the Node at hand. */
export type Say = (line: string) => void;

/** Runs the operator's command for a Node. Rejects unless it succeeds, and ends it when `signal` aborts. */
export type Command = (node: string, signal?: AbortSignal) => Promise<void>;

const EXTEND_EVERY_MS = 15_000;

/** A host undoes its helper's work at a deadline, in case the roll has died. `extend` moves that on while `work` lasts. */
export async function extending(extend: () => Promise<void>, work: () => Promise<void>): Promise<void> {
  const over = new AbortController();
  const extended = repeatEvery(EXTEND_EVERY_MS, over.signal, () => extend().catch(() => undefined));
  try {
    await work();
  } finally {
    over.abort();
    await extended;
  }
}
