// Takes Nodes through a procedure, wave by wave, and carries on with a roll that was stopped.
import { causeOf, InputError } from '../../../base/errors.ts';
import { Flights } from '../../../base/flights.ts';
import { count, listOf } from '../../../base/text.ts';
import type { LiveCluster } from '../../../engine/cluster/live.ts';
import type { Node } from '../../../kube/objects/hosts.ts';
import type { Store } from '../../../kube/store.ts';
import { NodeJob } from '../node/job.ts';
import { uncordon } from '../node/restore.ts';
import { DONE, insist, JobFailure, type Patience, waitFor } from '../node/waiting.ts';
import type { Plan } from '../plan/plan.ts';
import { RollLock } from './lock.ts';
import { commandOf, outcomeOf, type RollOutcome } from './outcome.ts';
import type { Procedure } from './procedure.ts';
import {
  createRecord,
  deleteRecord,
  listNodes,
  type NodeState,
  readRecord,
  type RollRecord,
  stateIn,
  writeState,
} from './record.ts';

export interface RollOptions {
  /** As the operator wrote it. A roll is resumed only with the same one. */
  selector: string;
  /** How long each wait may take. */
  limitMs: number;
  /** Aborts when the operator interrupts. */
  signal: AbortSignal;
  /** `node` is unset for what concerns the whole roll. */
  onStep(line: string, node?: string): void;
  onWaiting(status: string, node?: string): void;
}

/** The unfinished roll or, if there is none, the record that a new one would have. */
interface Found {
  record: RollRecord;
  nodes: Node[];
  objects: Store;
  isNew: boolean;
}

const CLEAN_UP_MS = 10_000;

export class Roll {
  readonly #lock: RollLock;
  readonly #signal: AbortSignal;
  /** The first, after which no further command is started. */
  #failure: string | undefined;

  constructor(
    private readonly cluster: LiveCluster,
    private readonly procedure: Procedure,
    private readonly options: RollOptions,
  ) {
    this.#lock = new RollLock(cluster);
    const stopping = new AbortController();
    for (const source of [options.signal, this.#lock.lost]) {
      source.addEventListener('abort', () => stopping.abort(source.reason));
    }
    this.#signal = stopping.signal;
  }

  /** What `run` would do. It writes nothing. */
  async forecast(): Promise<Plan> {
    const { record, nodes, objects } = await this.#find();
    const left = nodes.filter((node) => stateIn(record, node)?.step !== 'done');
    const begun = left.filter((node) => stateIn(record, node));
    const plan = await this.procedure.plan(namesOf(left.filter((node) => !begun.includes(node))));
    plan.notes.unshift(...(this.procedure.warnings?.(objects) ?? []));
    if (begun.length > 0) plan.notes.unshift(`An unfinished roll would first finish ${listOf(namesOf(begun))}.`);
    return plan;
  }

  /**
   * Rejects with a JobFailure only if it has changed nothing. `around` is called once the roll is known to be able to
   * begin, while no other can, and calls `begin`.
   */
  async run<T>(around: (begin: () => Promise<RollOutcome>, isResumed: boolean) => Promise<T>): Promise<T> {
    await this.#lock.take(this.#patience());
    try {
      const found = await this.#find();
      if (found.isNew) await this.#requireUnblocked(found.nodes);
      return await around(() => this.#carryOut(found), !found.isNew);
    } finally {
      await this.#lock.release();
    }
  }

  async #carryOut(found: Found): Promise<RollOutcome> {
    const { client } = this.cluster;
    const { record } = found;
    try {
      await this.#begin(found);
      let nodes = await this.#nodesOf(record);
      while (this.#failure === undefined && nodes.some((node) => stateIn(record, node)?.step !== 'done')) {
        await this.#takeWave(record, await this.#nextWave(record, nodes));
        nodes = await this.#nodesOf(record);
      }
      if (this.#failure === undefined) {
        await insist(this.#patience(), () => deleteRecord(client, nodes));
        return outcomeOf(record, nodes);
      }
    } catch (error) {
      this.#failure ??= causeOf(error);
    }
    const nodes = await listNodes(client).catch(() => undefined);
    return outcomeOf(record, nodes, this.#failure);
  }

  async #find(): Promise<Found> {
    const { cluster, procedure, options } = this;
    const [objects, unfinished] = await Promise.all([cluster.read(), readRecord(cluster.client)]);
    if (!objects.covers('Node')) throw new InputError('permission denied: this user may not list nodes');
    const wanted = procedure.nodesIn(objects);
    const { kind } = procedure;
    const { selector } = options;
    if (!unfinished) {
      if (wanted.length === 0) throw new JobFailure('no Node matches');
      const startedAt = new Date(cluster.now()).toISOString();
      const record: RollRecord = { version: 1, startedAt, kind, selector, nodes: [...namesOf(wanted)] };
      return { record, nodes: wanted, objects, isNew: true };
    }
    if (unfinished.kind !== kind || unfinished.selector !== selector) {
      const what = `"${commandOf(unfinished)}", begun at ${unfinished.startedAt}, is not finished`;
      throw new JobFailure(`${what}. Run it again, or give it up:\nkubectl interlock roll --abandon`);
    }
    return { record: unfinished, nodes: inRecord(unfinished, objects.list('Node')), objects, isNew: false };
  }

  /** What will pass by itself is waited for later. */
  async #requireUnblocked(nodes: readonly Node[]): Promise<void> {
    const { blocked } = await this.procedure.plan(namesOf(nodes));
    const denied = blocked.filter(({ verdict }) => verdict === 'deny');
    if (denied.length > 0) throw new JobFailure(describeBlocked(denied));
  }

  async #begin({ record, nodes, objects, isNew }: Found): Promise<void> {
    const { options } = this;
    for (const warning of this.procedure.warnings?.(objects) ?? []) options.onStep(`Warning: ${warning}`);
    if (isNew) {
      await insist(this.#patience(), () => createRecord(this.cluster.client, record));
      return options.onStep(`Rolling ${count(nodes.length, 'Node')}.`);
    }
    const done = nodes.filter((node) => stateIn(record, node)?.step === 'done');
    const skipped = done.length > 0 ? ` Not repeated: ${listOf(namesOf(done))}.` : '';
    options.onStep(`Resuming the roll that began at ${record.startedAt}. A receipt covers only this run.${skipped}`);
  }

  /** A Node that has been deleted meanwhile needs nothing more. */
  async #nodesOf(record: RollRecord): Promise<Node[]> {
    return inRecord(record, await insist(this.#patience(), () => listNodes(this.cluster.client)));
  }

  /** Pods move with every drain, so each wave is planned afresh. */
  async #nextWave(record: RollRecord, nodes: readonly Node[]): Promise<ReadonlySet<string>> {
    // A plan would take these for someone else's maintenance.
    const begun = nodes.filter((node) => ['begun', 'changed'].includes(stateIn(record, node)?.step ?? ''));
    if (begun.length > 0) return namesOf(begun);
    const waiting = namesOf(nodes.filter((node) => !stateIn(record, node)));
    let wave: string[] = [];
    await waitFor(this.#patience(), async () => {
      const { waves, blocked } = await this.procedure.plan(waiting);
      wave = waves[0]?.nodes ?? [];
      return wave.length === 0 && blocked.length > 0 ? { waitingFor: describeBlocked(blocked) } : DONE;
    });
    return new Set(wave);
  }

  async #takeWave(record: RollRecord, wave: ReadonlySet<string>): Promise<void> {
    const objects = await insist(this.#patience(), () => this.#readWithNodes());
    const nodes = objects.list('Node').filter(({ metadata }) => wave.has(metadata.name));
    // Each Node's steps read the cluster, so those that ask together share one reading.
    const reads = new Flights<Store>();
    const cluster = { ...this.cluster, read: () => reads.next('', () => this.cluster.read()) };
    await Promise.all(
      nodes.map(async (node) => {
        const job = new NodeJob(cluster, objects, node, this.#patience(node.metadata.name));
        try {
          await this.#takeNode(record, job);
        } catch (error) {
          this.#failure ??= `${job.name}: ${error instanceof JobFailure ? error.message : causeOf(error)}`;
          await this.#cleanUp(job);
        }
      }),
    );
  }

  async #takeNode(record: RollRecord, job: NodeJob): Promise<void> {
    const { procedure, cluster } = this;
    const { name, node, patience } = job;
    const say = (line: string): void => this.options.onStep(line, name);
    const wasCordoned = node.spec.unschedulable === true;
    let state: NodeState = stateIn(record, node) ?? { version: 1, roll: record.startedAt, step: 'begun', wasCordoned };
    const save = async (change: Partial<NodeState>): Promise<void> => {
      state = { ...state, ...change };
      await insist(patience, async () => {
        await this.#lock.confirm();
        await writeState(cluster.client, name, state);
      });
    };

    if (state.step === 'begun') {
      await save({});
      await procedure.takeOut(job, say);
      if (this.#failure !== undefined) return;
      const { bootID, kubeletVersion } = (await insist(patience, () => job.currentNode())).status.nodeInfo;
      await save({ bootId: bootID, kubeletVersion });
      await procedure.change(job);
      await save({ step: 'changed' });
    }
    await procedure.bringBack(job, state, say);
    if (!state.wasCordoned) await uncordon(job);
    await save({ step: 'done' });
    say(state.wasCordoned ? 'done, and still cordoned as it was before' : 'done');
  }

  /** Also after an interruption, but not once the Node belongs to another process. */
  async #cleanUp(job: NodeJob): Promise<void> {
    if (this.#lock.lost.aborted) return;
    const patience = { ...job.patience, limitMs: CLEAN_UP_MS, signal: undefined };
    await insist(patience, async () => this.procedure.afterFailure?.(job)).catch(() => undefined);
  }

  async #readWithNodes(): Promise<Store> {
    const objects = await this.cluster.read();
    if (!objects.covers('Node')) throw new Error('the Nodes could not be read');
    return objects;
  }

  #patience(node?: string): Patience {
    const { options } = this;
    return { limitMs: options.limitMs, signal: this.#signal, onWaiting: (status) => options.onWaiting(status, node) };
  }
}

function inRecord({ nodes: names }: RollRecord, nodes: readonly Node[]): Node[] {
  const wanted = new Set(names);
  return nodes.filter(({ metadata }) => wanted.has(metadata.name));
}

function namesOf(nodes: readonly Node[]): ReadonlySet<string> {
  return new Set(nodes.map(({ metadata }) => metadata.name));
}

function describeBlocked(blocked: Plan['blocked']): string {
  const worst = blocked[0]?.findings[0];
  const names = listOf(blocked.map(({ node }) => node));
  return `${names} cannot go now. ${worst?.rule}: ${worst?.message}\n${worst?.remedy ?? ''}`.trim();
}
