import { formatDuration } from '../../../base/duration.ts';
import { count, listOf } from '../../../base/text.ts';
import { type Clock, sleep } from '../../../base/waiting.ts';
import type { KubeClient } from '../../../kube/api/client.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { daemonSetOf, isStale } from '../consumers.ts';
import { isUnderWay, recordOn, type RepairRecord } from '../repair-record.ts';
import { editOf } from './edit.ts';
import type { Repair } from './plan.ts';
import { type Consumer, Restarter } from './restarter.ts';
import { Interrupted, StoredCopy } from './stored-copy.ts';

export interface RepairContext {
  /** Of the cluster that has the copy. */
  client: KubeClient;
  view: ClusterView;
  now: Clock;
  restartTimeout: number;
  signal: AbortSignal;
  /** A sign of life, since restarting every pod can take long. */
  progress?: () => void;
  /** Asked before every step: the mode may have been lowered. */
  mayAct(): boolean;
  /** Told of every step, once it is taken. */
  onStep(step: RepairStep): void;
}

export interface RepairStep {
  action: 'repair' | 'restart' | 'roll-back' | 'halt';
  message: string;
  record: RepairRecord;
}

export type RepairOutcome = 'done' | 'halted' | 'rolled-back' | 'interrupted';

/** Lets kubelets see the new ConfigMap, and keeps a replaced pod's times apart from its replacement's. */
const SETTLE_MS = 1100;
const MOST_AT_ONCE = 20;
const MOST_RECORDED = 50;
/** A network plugin takes longer to become ready than kube-proxy takes to start. */
const PLUGIN_PATIENCE = 3;

/** Carries a repair out. Each phase is recorded on the copy before it starts, so that anyone can resume it. */
export async function carryOut(repair: Repair, context: RepairContext): Promise<RepairOutcome> {
  try {
    return await new Procedure(repair, context).run();
  } catch (error) {
    if (error instanceof Interrupted) return 'interrupted';
    throw error;
  }
}

class Procedure {
  readonly #stored: StoredCopy;
  readonly #restarter: Restarter | undefined;
  readonly #timeoutMs: number;
  readonly #cutOff = new Set<string>();

  constructor(
    private readonly repair: Repair,
    private readonly context: RepairContext,
  ) {
    const { client, view, now, restartTimeout, signal, progress } = context;
    const daemonSet = daemonSetOf(view, repair.copy);
    this.#timeoutMs = restartTimeout * (repair.copy.role === 'kube-proxy' ? 1 : PLUGIN_PATIENCE);
    this.#stored = new StoredCopy(client, repair.copy, signal);
    this.#restarter =
      daemonSet && new Restarter(client, daemonSet, { now, timeoutMs: this.#timeoutMs, signal, progress });
  }

  async run(): Promise<RepairOutcome> {
    let record = await this.#begin();
    if (!record || record.phase === 'done') return 'done';
    const restarter = this.#restarter;
    if (!restarter) return this.#finish(record, 0);
    await sleep(SETTLE_MS, this.context.signal);

    while (record.phase === 'canary' && record.canary) {
      const { canary }: RepairRecord = record;
      await this.#confirm();
      const result = await restarter.restart(canary);
      if (result === 'failed') return this.#undo(record, canary, restarter);
      if (result === 'reached') {
        record = await this.#save({ ...record, phase: 'rolling' });
        this.#tell('restart', record, `the canary on ${canary.node} reached the API.`);
      } else {
        this.#cutOff.add(canary.node);
        const [nextCanary] = await this.#stale(Date.parse(record.at));
        record = await this.#save({ ...record, canary: nextCanary });
      }
    }
    return this.#roll(record, restarter);
  }

  /** Resolves with nothing if there turns out to be nothing to do. */
  async #begin(): Promise<RepairRecord | undefined> {
    const { repair } = this;
    const { from, to, cause } = repair;
    if (repair.action === 'resume') {
      const record = recordOn((await this.#stored.read(to)).copy.object);
      return isUnderWay(record) ? record : undefined;
    }
    const [canary] = await this.#stale(repair.action === 'restart' ? repair.changedAt : undefined);
    this.#checkAllowed();

    if (repair.action === 'restart') {
      if (!canary) return undefined;
      const at = new Date(repair.changedAt).toISOString();
      const record = await this.#stored.write(to, ({ copy }) => {
        const last = recordOn(copy.object);
        // Stragglers of a finished repair must not roll it back.
        if (last?.to === to && last.phase === 'done') return { record: { ...last, phase: 'rolling' } };
        return { record: { version: 1, phase: 'canary', from, to, at, writes: 0, canary } };
      });
      this.#tell('restart', record, `restarting its pods, because ${cause}.`);
      return record;
    }

    const record = await this.#stored.write(from, ({ whole, copy }) => {
      const edit = editOf(whole, copy, to);
      const at = new Date(this.context.now()).toISOString();
      const phase = canary ? 'canary' : 'done';
      return {
        edit,
        record: { version: 1, phase, from, to, previous: edit.previous, at, writes: repair.writes, canary },
      };
    });
    this.#tell(
      'repair',
      record,
      `changed ${repair.copy.field} to ${to}, because ${cause}.${canary ? '' : this.#cutOffNote()}`,
    );
    return record;
  }

  async #roll(record: RepairRecord, restarter: Restarter): Promise<RepairOutcome> {
    const { canary } = record;
    const isCanarysReplacement = ({ node, uid }: Consumer): boolean => node === canary?.node && uid !== canary.uid;
    const stale = await this.#stale(Date.parse(record.at));
    const waiting = stale.filter((consumer) => !isCanarysReplacement(consumer));
    const batchSize = Math.min(MOST_AT_ONCE, Math.ceil(waiting.length / 10));
    const failed: string[] = [];
    let reached = canary ? 1 : 0;
    while (waiting.length > 0) {
      await this.#confirm();
      const restarts = waiting.splice(0, batchSize).map(async (consumer) => {
        const result = await restarter.restart(consumer);
        if (result === 'reached') reached++;
        else if (result === 'failed') failed.push(consumer.node);
        else this.#cutOff.add(consumer.node);
      });
      await Promise.all(restarts);
      if (failed.length > 0 && !this.repair.outage) return this.#halt(record, failed);
    }
    return failed.length > 0 ? this.#halt(record, failed) : this.#finish(record, reached);
  }

  async #finish(record: RepairRecord, reached: number): Promise<RepairOutcome> {
    const done = await this.#save({ ...record, phase: 'done', canary: undefined });
    this.#tell('restart', done, `${count(reached, 'restarted pod')} reached the API.${this.#cutOffNote()}`);
    return 'done';
  }

  async #halt(record: RepairRecord, nodes: string[]): Promise<RepairOutcome> {
    const failed = { at: new Date(this.context.now()).toISOString(), nodes: nodes.toSorted().slice(0, MOST_RECORDED) };
    const halted = await this.#save({ ...record, phase: 'halted', failed });
    this.#tell('halt', halted, `${this.#failure(nodes)} No more pods are restarted.${this.#cutOffNote()}`);
    return 'halted';
  }

  async #undo(record: RepairRecord, canary: Consumer, restarter: Restarter): Promise<RepairOutcome> {
    const { from, to, previous } = record;
    if (previous === undefined) return this.#halt(record, [canary.node]);
    const undone = await this.#stored.write(to, ({ whole, copy }) => ({
      edit: editOf(whole, copy, from, previous),
      record: { ...record, phase: 'rolled-back' },
    }));
    this.#tell('roll-back', undone, `${this.#failure([canary.node])} Put ${from} back.`);
    await sleep(SETTLE_MS, this.context.signal);
    await restarter.discardPodOn(canary.node);
    return 'rolled-back';
  }

  /** The consumers from before `changedAt`, or all of them, that can be restarted. */
  async #stale(changedAt?: number): Promise<Consumer[]> {
    const { copy, to } = this.repair;
    const repaired = { ...copy, address: { url: to }, problem: undefined };
    const found = await this.#restarter?.find((pod) => changedAt === undefined || isStale(pod, repaired, changedAt));
    for (const node of found?.cutOff ?? []) this.#cutOff.add(node);
    return (found?.reachable ?? []).filter(({ node }) => !this.#cutOff.has(node));
  }

  /** No pod is restarted onto an address that someone has put back. */
  async #confirm(): Promise<void> {
    this.#checkAllowed();
    await this.#stored.read(this.repair.to);
  }

  #checkAllowed(): void {
    if (!this.context.mayAct()) throw new Interrupted('repairs were turned off');
  }

  #save(record: RepairRecord): Promise<RepairRecord> {
    return this.#stored.write(record.to, () => ({ record }));
  }

  #failure(nodes: string[]): string {
    return `the restarted pod on ${listOf(nodes)} did not reach ${this.repair.to} within ${formatDuration(this.#timeoutMs)}.`;
  }

  #cutOffNote(): string {
    return this.#cutOff.size > 0
      ? ` The kubelet on ${listOf(this.#cutOff)} is cut off and restarts nothing: check its kubelet.conf.`
      : '';
  }

  #tell(action: RepairStep['action'], record: RepairRecord, message: string): void {
    this.context.onStep({ action, record, message });
  }
}
