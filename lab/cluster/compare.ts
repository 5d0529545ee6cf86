import { sleep, until } from '../wait.ts';
import type { App, AppOptions } from './app.ts';
import type { Client, Traffic } from './client.ts';
import type { Cluster } from './cluster.ts';
import type { HostName } from './layout.ts';
import type { Maintenance } from './maintenance.ts';
import type { ClientKind, StreamResult } from './pods/protocol.ts';

/** The usual cure without a guard. */
export const PRE_STOP_SECONDS = 5;

/** Copies of one application that differ only in how they are protected. */
export const ARMS = {
  unguarded: { protect: false },
  'pre-stop': { protect: false, preStopSeconds: PRE_STOP_SECONDS },
  guarded: { protect: true },
};
export type Arm = keyof typeof ARMS;

/** `api` reads the application's aggregated API. */
export type Caller = ClientKind | 'api';

export type Results<A extends string, C extends Caller> = Record<A, Record<C, StreamResult>>;

const KUBE_PROXY_LAG_MS = 1500;
const BALANCER_LAG_MS = 1000;

/** Runs the arms side by side, so that each meets the same drains, the same kube-proxy and the same busy machine. */
export class Comparison<A extends string> {
  private constructor(
    private readonly cluster: Cluster,
    readonly apps: Record<A, App>,
  ) {}

  static deploy<A extends Arm>(
    cluster: Cluster,
    arms: readonly A[],
    common: Partial<AppOptions> = {},
  ): Promise<Comparison<A>> {
    return Comparison.of(cluster, arms, (arm) => ({ ...common, ...ARMS[arm] }));
  }

  /** Any copies, by names that can be a namespace's. */
  static async of<A extends string>(
    cluster: Cluster,
    names: readonly A[],
    optionsOf: (name: A) => Omit<AppOptions, 'name'>,
  ): Promise<Comparison<A>> {
    // An earlier comparison's namespaces may still be terminating.
    const suffix = crypto.randomUUID().slice(0, 4);
    const deploy = (name: A): Promise<App> => cluster.deploy({ ...optionsOf(name), name: `${name}-${suffix}` });
    return new Comparison(cluster, await recordOf(names, deploy));
  }

  /** Loads every arm without a break, from before the first round until after the last. */
  async measure<C extends Caller>(
    maintenance: Maintenance,
    rounds: number,
    callers: readonly C[],
    rate?: number,
  ): Promise<Results<A, C>> {
    const { cluster, apps } = this;
    const arms = Object.keys(apps) as A[];
    const balanced = arms.some((arm) => apps[arm].options.expose === 'local-balancer');
    const untilInUse = (): Promise<void> => sleep(KUBE_PROXY_LAG_MS + (balanced ? BALANCER_LAG_MS : 0));
    const clients = await recordOf(callers, (caller) => cluster.client(hostOf(caller)));
    const start = async (app: App, caller: C): Promise<Traffic> =>
      caller === 'api' ? app.loadApi() : clients[caller].load(app.stream(caller, rate));

    for (const client of Object.values<Client>(clients)) {
      await recordOf(arms, (arm) => until(`${arm} to answer`, () => client.call(apps[arm].stream())));
    }
    await untilInUse();
    const traffic = await recordOf(arms, (arm) => recordOf(callers, (caller) => start(apps[arm], caller)));
    const stop = (): Promise<Results<A, C>> =>
      recordOf(arms, (arm) => recordOf(callers, (caller) => traffic[arm][caller].stop()));
    try {
      await sleep(1000);
      for (let round = 0; round < rounds; round++) {
        await maintenance(cluster, Object.values(apps), round);
        await untilInUse();
      }
    } catch (error) {
      await stop();
      throw error;
    }
    const results = await stop();
    for (const arm of arms) {
      const counts = callers.map(
        (caller) => `${caller} ${results[arm][caller].failed} of ${results[arm][caller].sent}`,
      );
      console.error(`${maintenance.name}, ${apps[arm].kind} ${arm}: failed ${counts.join(', ')}`);
    }
    return results;
  }

  async remove(): Promise<void> {
    await Promise.all(Object.values<App>(this.apps).map((app) => app.remove()));
  }
}

/**
 * A pod that exits resets its keep-alive connections. For 10 s conntrack then sends a new connection that reuses the
 * source port of one to the same pod. From one address, the losses of one client would be counted against the other.
 */
function hostOf(caller: Caller): HostName {
  return caller === 'keep-alive' ? 'cp-2' : 'cp-1';
}

async function recordOf<K extends string, V>(keys: readonly K[], make: (key: K) => Promise<V>): Promise<Record<K, V>> {
  const entries = await Promise.all(keys.map(async (key) => [key, await make(key)] as const));
  return Object.fromEntries(entries) as Record<K, V>;
}
