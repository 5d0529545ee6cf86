import { existsSync, mkdtempSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseAllDocuments, stringify } from 'yaml';
import type { Api, Manifest } from './api.ts';
import type { Balancer } from './balancer.ts';
import { INTERLOCK, REPOSITORY } from './paths.ts';
import type { KeyPair } from './pki.ts';
import { Daemon, flags, outputOf, type RunResult } from './process.ts';
import type { Site } from './site.ts';
import { until } from './wait.ts';

export interface GuardOptions {
  /** The configuration file: an object, or its text. */
  config?: object | string;
  /** Default: 1. Several sit behind one TCP balancer. */
  replicas?: number;
  /** More arguments for `interlock serve`. */
  args?: string[];
  /** More environment, for all replicas or by index. */
  env?: NodeJS.ProcessEnv | ((replica: number) => NodeJS.ProcessEnv);
  /** A command to run it under, which must end by executing its arguments. */
  under?: string[];
  /** Runs it with the administrator's kubeconfig and no manifests, in place of the shipped ServiceAccount. */
  admin?: boolean;
  /** Files of manifests/optional/ to apply as well, without ".yaml". */
  optional?: string[];
  /** Where it reaches the API. Default: the lab's balancer. */
  server?: string;
  /** Keeps it from moving to the API servers' own addresses after a broken connection, so that a proxy sees everything. */
  pinned?: boolean;
  /** False returns without waiting for it to be ready. */
  wait?: boolean;
}

export type LogRecord = Record<string, unknown>;

const NAME = 'kube-interlock';
const WEBHOOK_PORT = 8443;
const OPS_PORT = 8080;

/** One `interlock serve` process. */
export class Replica extends Daemon {
  readonly url: string;
  readonly opsUrl: string;

  constructor(
    readonly address: string,
    options: Daemon['options'],
  ) {
    super(options);
    this.url = `https://${address}:${WEBHOOK_PORT}`;
    this.opsUrl = `http://${address}:${OPS_PORT}`;
  }

  async ready(): Promise<boolean> {
    const response = await this.ops('/readyz').catch(() => undefined);
    await response?.body?.cancel();
    return response?.status === 200;
  }

  async untilReady(timeoutMs: number = 60_000): Promise<void> {
    await until('the guard to be ready', async () => !this.running || (await this.ready()), timeoutMs).catch(
      (error: Error) => Promise.reject(new Error(`${error.message}\n${this.tail()}`)),
    );
    if (!this.running) throw new Error(`The guard exited with code ${await this.exited}.\n${this.tail()}`);
  }

  /** Kills it if it is running, starts it, and waits until it is ready. */
  async restart(): Promise<void> {
    await this.kill();
    this.start();
    await this.untilReady();
  }

  /** Its pino records, across restarts. */
  logs(): LogRecord[] {
    const complete = this.output().split('\n').slice(0, -1);
    return complete.filter((line) => line.startsWith('{')).map((line) => JSON.parse(line) as LogRecord);
  }

  async metrics(): Promise<string> {
    return (await this.ops('/metrics')).text();
  }

  /** The sum of the metric's samples that have these labels. */
  async metric(name: string, labels: Record<string, string> = {}): Promise<number> {
    const wanted = Object.entries(labels).map(([label, value]) => `${label}="${value}"`);
    return (await this.metrics())
      .split('\n')
      .filter((line) => line.split(/[{ ]/)[0] === name && wanted.every((pair) => line.includes(pair)))
      .reduce((sum, line) => sum + Number(line.slice(line.lastIndexOf(' '))), 0);
  }

  private ops(path: string): Promise<Response> {
    return fetch(this.opsUrl + path, { signal: AbortSignal.timeout(5000) });
  }
}

/** What a guard needs of its lab. */
interface Lab {
  site: Site;
  api: Api;
  adminCredentials: KeyPair;
  kubectl(args: string[]): Promise<RunResult>;
  startBalancer(options: { port: number; backends: () => string[] }): Promise<Balancer>;
  untilAdmissionSynced(): Promise<void>;
}

/** The product, running against a lab. Its methods act on all replicas. */
export class Guard {
  private constructor(
    private readonly lab: Lab,
    readonly replicas: Replica[],
    /** Its --advertise-url. */
    readonly url: string,
    readonly kubeconfig: string,
    readonly configFile: string,
    readonly balancer: Balancer | undefined,
  ) {}

  static async start(lab: Lab, options: GuardOptions): Promise<Guard> {
    if (!existsSync(INTERLOCK)) throw new Error('The product is not built. Run: npm run build');
    const { site } = lab;
    const { config = {}, replicas: count = 1, args = [], under = [], env, wait = true } = options;
    const dir = mkdtempSync(site.path('guard-'));
    const kubeconfig = join(dir, 'kubeconfig');
    const configFile = join(dir, 'config.yaml');
    const credentials = options.admin ? lab.adminCredentials : { token: await install(lab, options.optional) };
    const text = site.kubeconfigText(credentials, options.server);
    // The guard moves only if its kubeconfig has the cluster's CA, so a pinned one is given that through its environment.
    writeFileSync(kubeconfig, options.pinned ? text.replace(/^ *certificate-authority-data: .*\n/m, '') : text);
    const trust = options.pinned ? { NODE_EXTRA_CA_CERTS: site.path('ca.crt') } : {};

    const addresses = Array.from({ length: count }, () => site.address());
    const backends = addresses.map((address) => `${address}:${WEBHOOK_PORT}`);
    const balancer = count > 1 ? await lab.startBalancer({ port: WEBHOOK_PORT, backends: () => backends }) : undefined;
    const url = balancer?.url ?? `https://${backends[0]}`;
    const replicas = addresses.map((address, index) => {
      const listeners = { listen: `${address}:${WEBHOOK_PORT}`, 'ops-listen': `${address}:${OPS_PORT}` };
      const settings = flags({ kubeconfig, config: configFile, ...listeners, 'advertise-url': url });
      return new Replica(address, {
        command: [...under, process.execPath, INTERLOCK, 'serve', ...settings, ...args],
        logFile: `${dir}-${index}.log`,
        cwd: dir,
        env: { HOSTNAME: `${NAME}-${index}`, ...trust, ...(typeof env === 'function' ? env(index) : env) },
      });
    });

    const guard = new Guard(lab, replicas, url, kubeconfig, configFile, balancer);
    site.onStop(() => guard.kill());
    guard.configure(config);
    for (const replica of replicas) replica.start();
    if (wait) await guard.untilReady();
    return guard;
  }

  /** Every replica is ready, and every API server has loaded the registration. */
  async untilReady(): Promise<void> {
    await Promise.all(this.replicas.map((replica) => replica.untilReady()));
    await this.lab.untilAdmissionSynced();
  }

  /** Replaces the configuration file in one step, as the kubelet does. */
  configure(config: object | string): void {
    writeFileSync(`${this.configFile}.new`, typeof config === 'string' ? config : stringify(config));
    renameSync(`${this.configFile}.new`, this.configFile);
  }

  logs(): LogRecord[] {
    return this.replicas.flatMap((replica) => replica.logs());
  }

  /** The decisions in its log. */
  audit(): LogRecord[] {
    return this.logs().filter((record) => record.audit === true);
  }

  /** Summed over the running replicas. */
  async metric(name: string, labels?: Record<string, string>): Promise<number> {
    const running = this.replicas.filter((replica) => replica.running);
    const values = await Promise.all(running.map((replica) => replica.metric(name, labels)));
    return values.reduce((sum, value) => sum + value, 0);
  }

  tail(lines?: number): string {
    return this.replicas.map((replica) => `--- guard at ${replica.address}\n${replica.tail(lines)}`).join('\n');
  }

  async stop(graceMs: number = 30_000): Promise<void> {
    await Promise.all(this.replicas.map((replica) => replica.stop(graceMs)));
  }

  async kill(): Promise<void> {
    await Promise.all(this.replicas.map((replica) => replica.kill()));
  }

  pause(): void {
    for (const replica of this.replicas) replica.pause();
  }

  resume(): void {
    for (const replica of this.replicas) replica.resume();
  }

  async restart(): Promise<void> {
    await Promise.all(this.replicas.map((replica) => replica.restart()));
    await this.lab.untilAdmissionSynced();
  }

  /** Kills it and deletes its registration, so that the lab can take another guard. Releases nothing. */
  async remove(): Promise<void> {
    await this.kill();
    await this.lab.api.delete('ValidatingWebhookConfiguration', NAME);
    await this.lab.api.delete('MutatingWebhookConfiguration', NAME);
    await this.lab.untilAdmissionSynced();
  }
}

/** What `kubectl apply -k manifests/` applies, and then these files of manifests/optional/. */
export async function shippedManifests(lab: Lab, optional: string[] = []): Promise<Manifest[]> {
  const manifests = join(REPOSITORY, 'manifests');
  const texts = [
    outputOf(await lab.kubectl(['kustomize', manifests])),
    ...optional.map((name) => readFileSync(join(manifests, 'optional', `${name}.yaml`), 'utf8')),
  ];
  return texts.flatMap((text) => parseAllDocuments(text).flatMap((one) => (one.toJS() as Manifest | null) ?? []));
}

/** Applies the shipped manifests, less the Deployment, and returns a token of the shipped ServiceAccount. */
async function install(lab: Lab, optional?: string[]): Promise<string> {
  await lab.api.apply(...(await shippedManifests(lab, optional)).filter(({ kind }) => kind !== 'Deployment'));
  return lab.api.token(`${NAME}/${NAME}`);
}
