import { EventEmitter, once } from 'node:events';
import { createWebhooks, wantedMatches } from '../webhook/webhooks.ts';
import { createRecorder } from '../audit/recorder.ts';
import { Bell, sleep } from '../base/waiting.ts';
import type { Connection } from '../engine/connect.ts';
import {
  CERTIFICATE_EXPIRES,
  IDENTITY_SECRET,
  PHASES,
  SELF_TEST_RESULT,
  secretPath,
} from '../engine/installation/installation.ts';
import { LiveCluster } from '../kube/cache.ts';
import { plan } from '../engine/features.ts';
import { heldPods } from '../features/pods/holds.ts';
import type { Account } from './account.ts';
import { expiryOf } from '../base/certificates.ts';
import type { Credentials } from './credentials.ts';
import { Election } from './leader-election.ts';
import { Registrar } from './registration.ts';
import { Sentinel } from './sentinel.ts';
import { supervise, Task } from './supervise.ts';
import { Tenure } from './installation.ts';
import { tripwire } from './tripwire.ts';
import { Duties } from '../cli/serve/duties.ts';
import { Listener } from '../webhook/listener.ts';
import type { Health } from './health.ts';
import type { Basics } from '../cli/serve/service.ts';
import type { Socket } from '../base/sockets.ts';

export interface ReplicaOptions extends Basics {
  connection: Connection;
  credentials: Credentials;
  account: Account;
  identity: string;
  podName: string;
  socket: Socket;
}

/** One watch that never fills must not keep gates from being set, or holds from being released. */
const FILL_WITHIN_MS = 15_000;
const REVIEW_MS = 2000;

/** Wires one replica's parts together, and starts them in the order that fails no review. */
export class Replica implements Health {
  readonly listener: Listener;
  /** Rejects if this replica cannot serve at all. */
  readonly failure: Promise<unknown>;

  readonly #fatal = new EventEmitter();
  readonly #cluster: LiveCluster;
  readonly #recorder: ReturnType<typeof createRecorder>;
  readonly #duties: Duties;
  readonly #tenure: Tenure;
  readonly #election: Election;
  readonly #registrars: Registrar[];
  readonly #sentinel: Sentinel;
  #wasReady = false;

  constructor(private readonly options: ReplicaOptions) {
    const { connection, credentials, account, identity, podName, metrics, log } = options;
    const { client, namespace, config, now, gatherer } = connection;
    this.failure = once(this.#fatal, 'never');

    const cluster = (this.#cluster = new LiveCluster({ client, planner: plan, now, log }));
    const { view } = cluster;
    this.#recorder = createRecorder({ log, metrics, now, store: { client, namespace, identity } });
    const { record } = this.#recorder;
    this.#duties = new Duties({ ...connection, cluster, record, log, identity, podName });
    const duties = this.#duties.all;
    const webhooks = createWebhooks({ view, gatherer, duties, config, now, record, metrics, log, self: account });
    this.listener = new Listener({ client, webhooks, metrics, log, config, acceptsPath: credentials.acceptsPath });

    const shared = { client, namespace, identity, config, now, log, cluster, credentials, account };
    const startedByHand = account.borrowed && !connection.inCluster;
    this.#tenure = new Tenure({ ...shared, startedByHand, work: (signal) => this.#work(signal) });
    this.#election = new Election({
      ...shared,
      lead: (signal) => Promise.all([this.#duties.lead(signal), this.#tenure.prune(signal).catch(() => undefined)]),
      annotations: () => this.#status(),
    });
    this.#registrars = PHASES.map(
      (phase) =>
        new Registrar(phase, {
          ...shared,
          matches: () => wantedMatches(view, config(), duties),
          isLeader: () => this.#election.leading,
          stillInstalled: this.#tenure.stillInstalled,
        }),
    );
    this.#sentinel = new Sentinel({
      ...shared,
      armed: () => this.whyNotReady() === undefined,
      onChange: this.#election.poke,
    });
  }

  get uninstalled(): boolean {
    return this.#tenure.uninstalled;
  }

  /** Ready until uninstalled: with the API server away, an unrouted guard would be bypassed on its return too. */
  whyNotReady(): string | undefined {
    this.#wasReady &&= !this.uninstalled;
    if (this.#wasReady) return undefined;
    if (this.uninstalled) return 'uninstalled';
    if (!this.#cluster.filled) return 'filling caches';
    if (!this.#registrars.every(({ offered }) => offered)) return 'registering';
    this.#wasReady = true;
    return undefined;
  }

  measure(): void {
    const { metrics, settings, credentials } = this.options;
    metrics.viewAge.set(this.#cluster.age / 1000);
    metrics.viewGaps.set(this.#cluster.view.gaps.length);
    metrics.podsHeld.set(heldPods(this.#cluster.view).length);
    metrics.registered.set(Number(this.#registrars.every(({ registered }) => registered)));
    metrics.selfTest.set(Number(this.#sentinel.passing === true));
    metrics.leader.set(Number(this.#election.leading));
    metrics.configValid.set(Number(settings.valid));
    if (credentials.presented) metrics.certificateExpiry.set(expiryOf(credentials.presented.cert) / 1000);
  }

  async run(signal: AbortSignal): Promise<void> {
    const { settings, log } = this.options;
    // These outlive the duties, which read the view and record decisions to their last step.
    const background = new Task((own) =>
      Promise.all([
        supervise('watching the cluster', log, own, () => this.#cluster.run(own)),
        supervise('recording decisions', log, own, (attempt) => this.#recorder.run(attempt)),
        settings.run(log, () => this.#pokeRegistrars(), own),
      ]),
    );
    await this.#tenure.run(signal);
    await background.stop();
  }

  /** Listens before it registers, so that no review is sent to a closed port. */
  async #work(signal: AbortSignal): Promise<void> {
    const { credentials, socket, log } = this.options;
    const fillBy = performance.now() + FILL_WITHIN_MS;
    await supervise('loading the certificate', log, signal, (attempt) => this.#present('refresh', attempt));
    while (!this.#cluster.filled && performance.now() < fillBy && !signal.aborted) await sleep(20, signal);
    if (signal.aborted) return;
    try {
      if (!this.listener.listening) await this.listener.open(socket);
    } catch (error) {
      return void this.#fatal.emit('error', error);
    }
    await Promise.all([
      this.#duties.run(signal),
      this.#election.run(signal),
      this.#sentinel.run(signal),
      supervise('registering', log, signal, async (attempt) => {
        if (!credentials.addressed) await credentials.refresh(attempt, true);
        await Promise.all(this.#registrars.map((registrar) => registrar.run(attempt)));
      }),
      supervise('refreshing the certificate', log, signal, (attempt) => this.#keepFresh(attempt)),
    ]);
  }

  async #keepFresh(signal: AbortSignal): Promise<void> {
    const { client, namespace } = this.options.connection;
    const bell = new Bell();
    let secretChanged = false;
    const ring = (): void => {
      secretChanged = true;
      bell.ring();
    };
    void tripwire(client, { collection: secretPath(namespace), name: IDENTITY_SECRET }, ring, signal);
    while (!signal.aborted) {
      const how = secretChanged ? 'refresh' : 'review';
      secretChanged = false;
      await this.#present(how, signal);
      await bell.wait(REVIEW_MS, signal);
    }
  }

  async #present(how: 'refresh' | 'review', signal: AbortSignal): Promise<void> {
    const { credentials } = this.options;
    const [first = [], ...others] = this.#registrars.map(({ trusted }) => trusted);
    credentials.noteRegistered(first.filter((cert) => others.every((bundle) => bundle.includes(cert))));
    await credentials[how](signal);
    if (credentials.presented) await this.listener.present(credentials.presented);
    this.#pokeRegistrars();
  }

  #pokeRegistrars(): void {
    for (const registrar of this.#registrars) registrar.poke();
  }

  #status(): Record<string, string> {
    const { passing } = this.#sentinel;
    const { presented } = this.options.credentials;
    return {
      ...(passing !== undefined && { [SELF_TEST_RESULT]: passing ? 'passed' : 'failed' }),
      ...(presented && { [CERTIFICATE_EXPIRES]: new Date(expiryOf(presented.cert)).toISOString() }),
    };
  }
}
