import type { V1Pod } from '@kubernetes/client-node';
import { randomInt } from 'node:crypto';
import { ApiError } from '../api.ts';
import { referenceTo } from '../resources.ts';
import { messageOf, sleep } from '../wait.ts';
import type { Container, Images, PodContext } from './runtime.ts';
import { type ContainerState, hasCondition, reportStatus, timestamp } from './status.ts';

/** Pod annotations that stand in for a readiness probe. */
export const READY_ANNOTATION = 'lab.kube-interlock.dev/ready';
export const READY_AFTER_ANNOTATION = 'lab.kube-interlock.dev/ready-after-ms';

const RETRY_MS = 1000;
const MINIMUM_GRACE_MS = 2000;
/** A real kubelet acts on a gate after it next lists its containers, which it does each second. */
const GATE_LAG_MS = { least: 200, most: 1000 };

/** One pod's life on its node: start, report, restart, preStop, stop, and the final delete. */
export class PodWorker {
  container: Container | undefined;
  private state: ContainerState = { is: 'waiting', reason: 'ContainerCreating', message: '' };
  private restarts = 0;
  private startAt = 0;
  private readyAt = 0;
  private gatesOpen: boolean | undefined;
  private noticeGatesAt: number | undefined;
  private deleted = false;
  private terminating = false;
  private abandoned = false;
  private queue = Promise.resolve();
  private queued = false;

  constructor(
    readonly context: PodContext,
    private readonly images: Images,
    private readonly connected: () => boolean,
  ) {}

  observe(pod: V1Pod, deleted: boolean): void {
    this.context.pod = pod;
    this.deleted ||= deleted;
    this.wake();
  }

  /** The node lost power: the container dies and nobody reports it. */
  async abandon(): Promise<void> {
    this.abandoned = true;
    await this.container?.stop(0);
    this.context.site.releasePodAddress(this.context.address);
  }

  private wake(afterMs: number = 0): void {
    if (afterMs > 0) return void setTimeout(() => this.wake(), afterMs).unref();
    if (this.queued) return;
    this.queued = true;
    this.queue = this.queue.then(async () => {
      this.queued = false;
      try {
        if (!this.abandoned) await this.sync();
      } catch (error) {
        if (error instanceof ApiError && error.answer.status === 404) return;
        this.context.site.note(`pod ${referenceTo(this.context.pod)}`, error);
        this.wake(RETRY_MS);
      }
    });
  }

  private async sync(): Promise<void> {
    if (this.deleted || this.context.pod.metadata?.deletionTimestamp) {
      if (!this.terminating) void this.terminate();
    } else if (this.state.is === 'waiting' && Date.now() >= this.startAt) {
      await this.start();
    }
    if (this.deleted || this.abandoned || !this.connected()) return;

    const { api, pod, address, node } = this.context;
    const { state, restarts } = this;
    if (state.is === 'running') {
      state.ready = Date.now() >= this.readyAt && pod.metadata?.annotations?.[READY_ANNOTATION] !== 'false';
    }
    const gatesOpen = this.noticeGates();
    await reportStatus(api, pod, { container: state, restarts, address, nodeAddress: node.address, gatesOpen });
    if (this.terminating && state.is === 'terminated') {
      const preconditions = { uid: pod.metadata?.uid };
      const answer = await api.delete('Pod', referenceTo(pod), { gracePeriodSeconds: 0, preconditions });
      if (!answer.ok && answer.status !== 409) throw new ApiError('final delete', answer);
    }
  }

  private noticeGates(): boolean {
    const { pod } = this.context;
    const open = (pod.spec?.readinessGates ?? []).every((gate) => hasCondition(pod, gate.conditionType));
    if (this.gatesOpen === undefined || this.gatesOpen === open || Date.now() >= (this.noticeGatesAt ?? Infinity)) {
      this.gatesOpen = open;
      this.noticeGatesAt = undefined;
    } else if (this.noticeGatesAt === undefined) {
      const lagMs = randomInt(GATE_LAG_MS.least, GATE_LAG_MS.most);
      this.noticeGatesAt = Date.now() + lagMs;
      this.wake(lagMs + 10);
    }
    return this.gatesOpen;
  }

  private async start(): Promise<void> {
    let container: Container;
    try {
      container = await this.images.run(this.context);
    } catch (error) {
      this.context.site.note(`pod ${referenceTo(this.context.pod)}`, error);
      return this.backOff('ImagePullBackOff', messageOf(error));
    }
    if (this.abandoned) return void (await container.stop(0));
    this.container = container;
    this.state = { is: 'running', ready: false, since: timestamp() };
    const delayMs = Number(this.context.pod.metadata?.annotations?.[READY_AFTER_ANNOTATION] ?? 0);
    this.readyAt = Date.now() + delayMs;
    if (delayMs > 0) this.wake(delayMs + 10);
    void container.exited?.then((exitCode) => this.onExit(exitCode));
  }

  private onExit(exitCode: number): void {
    if (this.terminating) return;
    const policy = this.context.pod.spec?.restartPolicy;
    if (policy === 'Never' || (policy === 'OnFailure' && exitCode === 0)) {
      this.state = { is: 'terminated', exitCode };
    } else {
      this.restarts++;
      this.backOff('CrashLoopBackOff', `exit code ${exitCode}`);
    }
    this.wake();
  }

  private backOff(reason: string, message: string): void {
    this.state = { is: 'waiting', reason, message };
    const delayMs = RETRY_MS * 2 ** Math.min(this.restarts, 4);
    this.startAt = Date.now() + delayMs;
    this.wake(delayMs + 10);
  }

  private async terminate(): Promise<void> {
    this.terminating = true;
    const { pod, site, address } = this.context;
    if (this.state.is === 'running') {
      const graceMs = 1000 * (pod.metadata?.deletionGracePeriodSeconds ?? 0);
      const preStopMs = Math.min(1000 * preStopSeconds(pod), graceMs);
      await sleep(preStopMs, undefined, { ref: false });
      await this.container?.stop(Math.max(graceMs - preStopMs, MINIMUM_GRACE_MS));
    }
    if (this.state.is !== 'terminated') this.state = { is: 'terminated', exitCode: 0 };
    site.releasePodAddress(address);
    this.wake();
  }
}

/** Either form of sleeping: the `sleep` action, or `exec` of the sleep command. */
function preStopSeconds(pod: V1Pod): number {
  const hook = pod.spec?.containers[0]?.lifecycle?.preStop;
  return hook?.sleep?.seconds ?? Number(/\bsleep (\d+)/.exec(hook?.exec?.command?.join(' ') ?? '')?.[1] ?? 0);
}
