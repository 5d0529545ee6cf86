import type { Metrics } from '../audit/metrics.ts';
import type { AuditTrail } from '../audit/recorder.ts';
import { expiryOf, type KeyPair } from '../base/certificates.ts';
import { sleep } from '../base/waiting.ts';
import type { ReloadingConfig } from '../config/reload.ts';
import type { Connection } from '../engine/connect.ts';
import type { Runtime, Serving } from '../engine/feature.ts';
import { type Features, matchesOf, ruleIdsOf } from '../engine/features.ts';
import {
  CERTIFICATE_EXPIRES,
  IDENTITY_SECRET,
  MODES_IN_FORCE,
  PHASES,
  secretPath,
  SELF_TEST_RESULT,
  UNREADABLE_SECRETS,
} from '../engine/installation/installation.ts';
import { Controller } from '../kube/controller.ts';
import { watchObject } from '../kube/reflector.ts';
import { namespacesWhereSecrets, secretAccessController } from '../topology/secret-access.ts';
import type { Account } from './account.ts';
import { configController, ControllerRunner } from './controllers.ts';
import type { Credentials } from './credentials.ts';
import type { Health } from './health.ts';
import { Installation } from './installation.ts';
import { LeaderElection } from './leader-election.ts';
import { RegistrationReconciler } from './registration.ts';
import { retry } from './retry.ts';
import { SelfTestReconciler } from './self-test.ts';
import { Task } from './task.ts';

/** The webhooks' server, as far as the manager is concerned. */
export interface WebhookListener {
  present(certificate: KeyPair): Promise<void>;
  /** Does nothing if it is open already. */
  open(): Promise<void>;
  /** Resolves once the reviews that are under way have been answered. */
  idle(): Promise<void>;
}

export interface ManagerOptions {
  runtime: Runtime & Pick<Connection, 'inCluster'>;
  features: Features;
  settings: ReloadingConfig;
  credentials: Credentials;
  account: Account;
  metrics: Metrics;
  audit: AuditTrail;
  serving: readonly Serving[];
  listener: WebhookListener;
  /** This replica cannot serve at all. */
  onFatal: (error: unknown) => void;
}

/** One watch that never fills must not keep holds from being released. */
const FILL_WITHIN_MS = 15_000;
const CERTIFICATE_REVIEW_MS = 2000;

/** Runs one replica's controllers, and starts and stops them in the order that fails no review. */
export class Manager implements Health {
  readonly #runner: ControllerRunner;
  readonly #installation: Installation;
  readonly #election: LeaderElection;
  /** These last from an install to an uninstall. */
  #registrations: { reconciler: RegistrationReconciler; controller: Controller }[] = [];
  #selfTest: SelfTestReconciler | undefined;
  #wasReady = false;

  constructor(private readonly options: ManagerOptions) {
    const { runtime, account, metrics } = options;
    this.#runner = new ControllerRunner(metrics, runtime.log);
    this.#installation = new Installation({
      ...runtime,
      account,
      startedByHand: account.borrowed && !runtime.inCluster,
      work: (signal) => this.#work(signal).catch(options.onFatal),
    });
    this.#election = new LeaderElection({
      ...runtime,
      lead: (signal) => this.#lead(signal),
      annotations: () => this.#leaseAnnotations(),
    });
  }

  get uninstalled(): boolean {
    return this.#installation.uninstalled;
  }

  whyNotLive(): string | undefined {
    return this.#runner.whyNotLive();
  }

  /** Once ready, it stays so until uninstalled. Out of its Service, it would be bypassed when an API server returns. */
  whyNotReady(): string | undefined {
    if (this.uninstalled) {
      this.#wasReady = false;
      return 'uninstalled';
    }
    if (this.#wasReady) return undefined;
    if (!this.options.runtime.cluster.filled) return 'filling caches';
    if (!this.#everyRegistration(({ offered }) => offered)) return 'registering';
    this.#wasReady = true;
    return undefined;
  }

  measure(): void {
    const { runtime, metrics, settings, credentials } = this.options;
    const { age, view } = runtime.cluster;
    this.#runner.measure();
    metrics.measureFeatures(view, runtime.config());
    metrics.mode.reset();
    for (const [rule, mode] of Object.entries(this.#modes())) metrics.mode.set({ rule, mode }, 1);
    metrics.viewAge.set(age / 1000);
    metrics.viewGaps.set(view.gaps.length);
    metrics.registered.set(Number(this.#everyRegistration(({ registered }) => registered)));
    metrics.selfTest.set(Number(this.#selfTest?.passing === true));
    metrics.leader.set(Number(this.#election.leading));
    metrics.configValid.set(Number(settings.valid));
    if (credentials.presented) metrics.certificateExpiry.set(expiryOf(credentials.presented.cert) / 1000);
  }

  async run(signal: AbortSignal): Promise<void> {
    const { runtime, settings, audit } = this.options;
    const informers = runtime.cluster.controller;
    const configuration = configController(settings, runtime.log, () => {
      informers.enqueue();
      this.#register();
    });
    // These outlive the features, which read the view and record decisions to their last step.
    const background = new Task((own) => this.#runner.run([informers, audit.controller, configuration], own));
    await this.#runner.run([this.#installation.controller], signal);
    await this.#installation.close();
    await background.stop();
    await audit.close();
  }

  /** All that a replica does while it is installed. It listens before it registers, so that no review is lost. */
  async #work(signal: AbortSignal): Promise<void> {
    const { cluster, log } = this.options.runtime;
    const fillBy = performance.now() + FILL_WITHIN_MS;
    await retry('loading the certificate', log, signal, () => this.#loadCertificate('refresh', signal));
    while (!cluster.filled && performance.now() < fillBy && !signal.aborted) await sleep(20, signal);
    if (signal.aborted) return;
    await this.options.listener.open();
    const ofFeatures = this.options.serving.flatMap(({ controllers }) => controllers ?? []);
    await Promise.all([
      this.#runner.run(
        [...ofFeatures, this.#certificateController(), secretAccessController(this.options.runtime)],
        signal,
      ),
      this.#keepRegistered(signal),
      this.#election.run(signal),
    ]);
    // `uninstall` waits for this replica to say that it has stopped writing.
    await this.options.listener.idle();
  }

  async #keepRegistered(signal: AbortSignal): Promise<void> {
    const { runtime, features, credentials, account } = this.options;
    const { cluster, config, now, log } = runtime;
    if (!credentials.addressed) await retry('registering', log, signal, () => credentials.refresh(signal, true));
    const shared = { ...runtime, credentials, account };
    this.#registrations = PHASES.map((phase) => {
      const reconciler = new RegistrationReconciler(phase, {
        ...shared,
        matches: () => matchesOf(features, cluster.view, config(), now()),
        isLeader: () => this.#election.leading,
        stillInstalled: this.#installation.stillInstalled,
      });
      return { reconciler, controller: new Controller(reconciler) };
    });
    const armed = (): boolean => this.whyNotReady() === undefined;
    this.#selfTest = new SelfTestReconciler({ ...shared, armed, onChange: this.#election.poke });
    const controllers = [...this.#registrations.map(({ controller }) => controller), new Controller(this.#selfTest)];
    await this.#runner.run(controllers, signal);
    this.#registrations = [];
    this.#selfTest = undefined;
  }

  async #lead(signal: AbortSignal): Promise<void> {
    const controllers = this.options.serving.flatMap((serving) => serving.leaderControllers?.() ?? []);
    await Promise.all([this.#runner.run(controllers, signal), this.#installation.prune(signal).catch(() => undefined)]);
  }

  #certificateController(): Controller {
    const { client, namespace } = this.options.runtime;
    return new Controller({
      name: 'certificate',
      longestBackoffMs: CERTIFICATE_REVIEW_MS,
      watch(enqueue, signal) {
        const secret = { path: secretPath(namespace), name: IDENTITY_SECRET };
        void watchObject(client, secret, () => enqueue('secret'), signal);
        enqueue('files');
      },
      reconcile: async (key, signal) => {
        await this.#loadCertificate(key === 'secret' ? 'refresh' : 'review', signal);
        return key === 'secret' ? undefined : { requeueAfter: CERTIFICATE_REVIEW_MS };
      },
    });
  }

  async #loadCertificate(how: 'refresh' | 'review', signal: AbortSignal): Promise<void> {
    const { credentials } = this.options;
    const [first = [], ...others] = this.#registrations.map(({ reconciler }) => reconciler.trusted);
    const trustedByAll = first.filter((cert) => others.every((bundle) => bundle.includes(cert)));
    credentials.noteRegistered(trustedByAll);
    await credentials[how](signal);
    if (credentials.presented) await this.options.listener.present(credentials.presented);
    this.#register();
  }

  #register(): void {
    for (const { controller } of this.#registrations) controller.enqueue();
  }

  #everyRegistration(holds: (registration: RegistrationReconciler) => boolean): boolean {
    return this.#registrations.length > 0 && this.#registrations.every(({ reconciler }) => holds(reconciler));
  }

  #modes(): Record<string, string> {
    const { modeOf } = this.options.runtime.policyFor();
    return Object.fromEntries(ruleIdsOf(this.options.features).map((rule) => [rule, modeOf(rule)]));
  }

  #leaseAnnotations(): Record<string, string> {
    const passing = this.#selfTest?.passing;
    const { presented } = this.options.credentials;
    const withheld = namespacesWhereSecrets(this.options.runtime.cluster.view, 'withheld');
    const annotations: Record<string, string> = {
      [MODES_IN_FORCE]: JSON.stringify(this.#modes()),
      [UNREADABLE_SECRETS]: JSON.stringify(withheld),
    };
    if (passing !== undefined) annotations[SELF_TEST_RESULT] = passing ? 'passed' : 'failed';
    if (presented) annotations[CERTIFICATE_EXPIRES] = new Date(expiryOf(presented.cert)).toISOString();
    return annotations;
  }
}
