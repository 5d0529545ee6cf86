// A dead host's guard pod counts as ready until its Node's grace period is over, or longer if the controller manager
// died with it. Evicting that pod uses up the budget at once. Every replica watches: the elected one may have died too.
import { within } from '../../../base/waiting.ts';
import type { Runtime } from '../../../engine/feature.ts';
import { quorumOf } from '../../../etcd/quorum.ts';
import type { RequestSettings } from '../../../kube/api/client.ts';
import { pathOf } from '../../../kube/api/paths.ts';
import { Controller, type Reconciler, type Result } from '../../../kube/controller.ts';
import { GUARD_NAME } from '../../../kube/marks.ts';
import type { Pod } from '../../../kube/objects/workloads.ts';
import type { ControlPlane } from '../../../topology/host.ts';
import { controlPlaneIn } from '../../../topology/locate.ts';
import { servesReads } from '../probes/api-servers.ts';
import { readyGuardPodOf, usualMinimum } from './budget.ts';
import { evict } from './evict.ts';
import { budgetIn, guardedHosts } from './wanted.ts';

/** A webhook call to a dead replica fails open after 5 s, and the budget must be closed by then. */
const ROUND_MS = 1000;
const ROUNDS_TO_FAIL = 2;
const WRITE_MS = 2000;

interface Silence {
  rounds: number;
  /** The pod that was ready when it began. One that becomes ready later shows that the host works. */
  pod: Pod | undefined;
  /** A budget that was lowered has been raised again. */
  raised: boolean;
}

export function closerController(runtime: Runtime): Controller {
  return new Controller(new Closer(runtime));
}

class Closer implements Reconciler {
  readonly name = 'guard-budget-closer';
  readonly longestBackoffMs = ROUND_MS / 4;
  /** By host. */
  readonly #silent = new Map<string, Silence>();

  constructor(private readonly runtime: Runtime) {}

  async reconcile(_: string, signal: AbortSignal): Promise<Result> {
    const { cluster, client } = this.runtime;
    const startedAt = performance.now();
    if (budgetIn(cluster.view) && client.verifiesServers) await this.#round(controlPlaneIn(cluster.view), signal);
    return { requeueAfter: startedAt + ROUND_MS - performance.now() };
  }

  async #round(plane: ControlPlane, signal: AbortSignal): Promise<void> {
    const { client } = this.runtime;
    const servers: { name: string; url: string }[] = [];
    for (const { name, apiServer } of guardedHosts(plane)) {
      if (apiServer?.url) servers.push({ name, url: apiServer.url });
    }
    const answers = await within(ROUND_MS, signal, (soon) =>
      Promise.all(servers.map(({ url }) => servesReads(client, url, soon))),
    );
    const working = servers.filter((_, index) => answers[index]);
    const failing = servers.filter((server) => !working.includes(server)).map(({ name }) => name);
    for (const name of this.#silent.keys()) if (!failing.includes(name)) this.#silent.delete(name);
    for (const name of failing) {
      const silence = this.#silent.get(name) ?? { rounds: 0, pod: readyGuardPodOf(plane.view, name), raised: false };
      this.#silent.set(name, { ...silence, rounds: silence.rounds + 1 });
    }

    // Evicting a pod also ends a drain that waits for it, so the others must have shown a quorum without its host.
    if (!working[0] || working.length < quorumOf(servers.length)) return;
    // The client's own connection may lead to the dead host.
    const settings = { server: working[0].url, timeoutMs: WRITE_MS, signal };
    for (const [host, silence] of this.#silent) {
      if (silence.rounds >= ROUNDS_TO_FAIL) await this.#close(plane, host, silence, settings);
    }
  }

  async #close(plane: ControlPlane, host: string, silence: Silence, settings: RequestSettings): Promise<void> {
    const { client, record } = this.runtime;
    const { pod } = silence;
    // A budget that refuses this is closed already. It is asked again, in case another host's return opens it.
    const isCounted = pod !== undefined && readyGuardPodOf(plane.view, host)?.metadata.uid === pod.metadata.uid;
    const outcome = isCounted ? await evict(client, pod, settings) : 'gone';
    if (outcome !== 'refused') silence.pod = undefined;
    if (pod && outcome === 'evicted') {
      const message = `the API server of ${host} has stopped answering, so its guard pod was evicted, which makes the budget refuse other hosts' drains.`;
      const decision = { rule: 'etcd-quorum', verdict: 'allow', outcome: 'acted', mode: 'enforce' } as const;
      record({ ...decision, user: GUARD_NAME, action: 'close-budget', object: pod, message });
    }

    const budget = budgetIn(plane.view);
    const minAvailable = usualMinimum(plane);
    if (!silence.raised && budget && Number(budget.spec.minAvailable) < minAvailable) {
      await client.patch(pathOf('PodDisruptionBudget', budget), 'merge', { spec: { minAvailable } }, settings);
    }
    silence.raised = true;
  }
}
