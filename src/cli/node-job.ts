// What `retire` and `restore` share. Neither keeps any state of its own, so each can be interrupted and run again.
import { formatDuration } from '../base/duration.ts';
import { causeOf, InputError } from '../base/errors.ts';
import { printable } from '../base/text.ts';
import { sleep } from '../base/waiting.ts';
import type { Features } from '../engine/features.ts';
import { unread } from '../features/control-plane/index.ts';
import { hasStatus } from '../kube/api/errors.ts';
import type { Node } from '../kube/objects/hosts.ts';
import { apiServerUrls } from '../kube/routing.ts';
import type { Store } from '../kube/store.ts';
import { type Removal, removalOf } from '../topology/removal.ts';
import { durationFlag } from './flags.ts';
import { type LiveCluster, openLive } from './open-live.ts';
import type { OpenFlags } from './open.ts';
import { note, type OutputFlags, print, printJson } from './output.ts';
import { ProgressLine } from './progress.ts';
import { nearestTarget, parseTarget, type Target, targetName } from './target.ts';

export interface JobFlags extends OpenFlags, OutputFlags {
  timeout: string;
}

export interface JobResult {
  message: string;
  /** When a retired API server starts again by itself. */
  until?: string;
}

export interface JobOutput extends JobResult {
  target: string;
  done: boolean;
}

/** The job cannot be done, and the command exits 1. */
export class JobFailure extends Error {}

/** Resolves with what is still being waited for, if anything. */
type Look = () => Promise<string | undefined>;

const INTERVAL_MS = 1000;

export class NodeJob {
  readonly progress = new ProgressLine(process.stderr);

  constructor(
    readonly cluster: LiveCluster,
    readonly target: Target,
    /** The cluster and the Node as they were at the start. */
    readonly objects: Store,
    readonly node: Node,
    private readonly limitMs: number,
  ) {}

  /** The Node as a control-plane host, read and probed afresh. Undefined for a worker. */
  async host(): Promise<Removal | undefined> {
    const actor = { username: 'retire', groups: [], command: true } as const;
    const change = { type: 'remove-host', step: 'power-off', node: this.node, actor } as const;
    const removal = removalOf(await this.cluster.look(change, this.objects), change);
    const failure = removal && unread(removal.plane);
    if (failure) throw new Error(failure.message);
    return removal;
  }

  /** Waits through the loss of an API server too, since that is what maintenance brings. */
  async waitFor(look: Look, limitMs: number = this.limitMs): Promise<void> {
    for (const deadline = performance.now() + limitMs; ; await sleep(INTERVAL_MS)) {
      const status = await look().catch((error: unknown) => {
        if (isLasting(error)) throw error;
        return causeOf(error);
      });
      if (status === undefined) return;
      if (performance.now() >= deadline) throw new JobFailure(`gave up after ${formatDuration(limitMs)}: ${status}`);
      this.progress.show(status.split('\n')[0] ?? status);
    }
  }
}

function isLasting(error: unknown): boolean {
  const forbidden = hasStatus(error, 403) && !causeOf(error).includes('admission webhook');
  return forbidden || error instanceof InputError || error instanceof JobFailure;
}

/** Runs `work` on the Node that `args` name, prints how it ended, and resolves with the exit code. */
export async function runNodeJob(
  args: string[],
  flags: JobFlags,
  features: Features,
  work: (job: NodeJob) => Promise<JobResult>,
): Promise<number> {
  const target = { ...parseTarget(args, ['Node']), namespace: '' };
  const limitMs = durationFlag('--timeout', flags.timeout);
  const cluster = await openLive(flags, features);
  try {
    const objects = await cluster.read();
    const node = objects.get('Node', '', target.name);
    if (!node) {
      const { because, others } = await cluster.explainAbsence(target, objects);
      if (because === 'unread') throw new InputError('permission denied: this user may not list nodes');
      throw new InputError(`${targetName(target)} not found.${nearestTarget(target, others)}`);
    }
    // The kubeconfig's address may be the very host that goes down.
    cluster.client.fallBackTo(apiServerUrls(objects));
    const job = new NodeJob(cluster, target, objects, node, limitMs);
    const result = await work(job)
      .then((ended) => ({ done: true, ...ended }))
      .catch((error: unknown) => {
        if (!(error instanceof JobFailure)) throw error;
        return { done: false, message: error.message };
      })
      .finally(() => job.progress.clear());
    const lines = result.message.split('\n');
    if (flags.output === 'json') printJson({ target: targetName(target), ...result } satisfies JobOutput);
    else if (result.done) print(lines.map(printable));
    else lines.forEach(note);
    return result.done ? 0 : 1;
  } finally {
    cluster.close();
  }
}
