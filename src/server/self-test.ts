import type { Logger } from 'pino';
import { FailureLog } from '../base/failure-log.ts';
import { type Phase, PHASES } from '../engine/installation/installation.ts';
import type { KubeClient } from '../kube/api/client.ts';
import { pathTo } from '../kube/api/paths.ts';
import type { Reconciler, Result } from '../kube/controller.ts';
import { GUARD_NAME, SELF_TEST, selfTestEcho } from '../kube/marks.ts';
import type { Match } from '../kube/match.ts';
import type { Sources } from '../topology/sources.ts';
import type { Credentials } from './credentials.ts';

export interface SelfTestOptions extends Pick<Sources, 'client' | 'namespace' | 'config'> {
  credentials: Credentials;
  log: Logger;
  /** Whether there is a registration to test yet. */
  armed: () => boolean;
  inCluster: boolean;
  onChange: () => void;
}

/** While failing, or while the registered address is another replica's, which may go away. */
const WATCHFUL_MS = 5000;
/** A new registration takes API servers a moment to load. */
const MISSES_TO_FAIL = 3;
/** A new pod's Service routes to it only once the kubelet has probed it, and kube-proxy has caught up. */
const ROUTED_WITHIN_MS = 20_000;
const STEP_MS = 1000;

/** The one webhook that matches in the guard's own namespace: only a dry run, of an object with the guard's label. */
export function selfTestMatch(phase: Phase, namespace: string): Match {
  return {
    name: 'self-test',
    phase,
    rules: [{ apiGroups: [''], apiVersions: ['v1'], resources: ['configmaps'], operations: ['CREATE'] }],
    namespaces: [namespace],
    withLabel: SELF_TEST,
    conditions: [{ name: 'dry-run', expression: 'has(request.dryRun) && request.dryRun' }],
  };
}

/** Sends a dry run through the API server, and resolves with whether a guard answered it in both phases. */
async function selfTest(client: KubeClient, namespace: string, signal: AbortSignal): Promise<boolean> {
  const warnings: string[] = [];
  const probe = { metadata: { name: `${GUARD_NAME}-self-test`, labels: { [SELF_TEST]: 'true' } } };
  await client.create(pathTo('ConfigMap', namespace), probe, {
    query: { dryRun: 'All' },
    // Longer than two webhooks that time out.
    timeoutMs: 15_000,
    signal,
    onWarning: (text) => warnings.push(text),
  });
  return PHASES.every((phase) => warnings.some((text) => text.includes(selfTestEcho(phase))));
}

/** Runs the self-test periodically, because a webhook that fails open is otherwise bypassed in silence. */
export class SelfTestReconciler implements Reconciler {
  readonly name = 'self-test';
  /** Unset until there is a result. */
  passing: boolean | undefined;

  readonly #failure: FailureLog;
  #misses = 0;
  #testedAt = -Infinity;
  #firstTestAt: number | undefined;

  constructor(private readonly options: SelfTestOptions) {
    this.#failure = new FailureLog(options.log, 'self-test failed');
  }

  /** It looks every second whether a test is due, because the interval and the address can change meanwhile. */
  async reconcile(_: string, signal: AbortSignal): Promise<Result> {
    if (!this.options.armed()) return { requeueAfter: 100 };
    if (performance.now() - this.#testedAt >= this.#pause()) {
      await this.#test(signal);
      this.#testedAt = performance.now();
    }
    return { requeueAfter: STEP_MS };
  }

  async #test(signal: AbortSignal): Promise<void> {
    const { client, namespace, credentials, inCluster } = this.options;
    this.#firstTestAt ??= performance.now();
    try {
      if (!(await selfTest(client, namespace, signal))) {
        // The registered address is another replica's, and that one does not answer.
        if (this.#misses > 0 && !credentials.addressed) await credentials.refresh(signal, true);
        throw new Error('the API server admitted a request without an answer from the guard, so it is being bypassed');
      }
      this.#misses = 0;
      this.#failure.over();
      this.#conclude(true);
    } catch (error) {
      const isNew = this.passing === undefined && performance.now() - this.#firstTestAt < ROUTED_WITHIN_MS;
      const mayBeUnrouted = inCluster && isNew;
      this.#misses = mayBeUnrouted ? 1 : this.#misses + 1;
      if (this.#misses < MISSES_TO_FAIL || signal.aborted) return;
      this.#failure.report(error);
      this.#conclude(false);
    }
  }

  #pause(): number {
    const { config, credentials } = this.options;
    const isUndecided = this.#misses > 0 && this.#misses < MISSES_TO_FAIL;
    if (isUndecided) return 0;
    const { interval } = config().selfTest;
    const isSettled = this.#misses === 0 && credentials.addressed;
    return isSettled ? interval : Math.min(interval, WATCHFUL_MS);
  }

  #conclude(passing: boolean): void {
    if (passing === this.passing) return;
    this.passing = passing;
    if (passing) this.options.log.info('self-test passed');
    this.options.onChange();
  }
}
