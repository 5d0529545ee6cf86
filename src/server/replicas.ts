import { STATE_CONFIG_MAP } from '../engine/installation/installation.ts';
import type { KubeClient } from '../kube/api/client.ts';
import { ignoring } from '../kube/api/errors.ts';
import { pathTo } from '../kube/api/paths.ts';
import { OWN_LABELS } from '../kube/marks.ts';

export interface State {
  /** The replicas that may be writing to the cluster, and some that were killed. */
  replicas: string[];
  /** `requested` while replicas stop, `unregistered` once both configurations are deleted. */
  uninstall: string | undefined;
}

const REPLICA = 'replica.';

/** The ConfigMap through which `uninstall` tells the replicas to stop, and each says that it has. */
export class ReplicaList {
  readonly #path: string;

  constructor(
    private readonly client: KubeClient,
    private readonly namespace: string,
  ) {
    this.#path = pathTo('ConfigMap', namespace, STATE_CONFIG_MAP);
  }

  async read(signal?: AbortSignal): Promise<State | undefined> {
    const found = await this.client.get<Stored>(this.#path, { signal }).catch(ignoring(404));
    return found && stateOf(found);
  }

  /** The answer is the state at the moment of joining, so no uninstall can slip in between. */
  join(replica: string, signal: AbortSignal): Promise<State> {
    return this.#set({ [REPLICA + replica]: 'active' }, signal);
  }

  async remove(replicas: readonly string[], signal?: AbortSignal): Promise<void> {
    const data = Object.fromEntries(replicas.map((replica) => [REPLICA + replica, null]));
    await this.client.patch(this.#path, 'merge', { data }, { signal, timeoutMs: 2000 }).catch(ignoring(404));
  }

  setUninstall(uninstall: 'requested' | 'unregistered' | null, signal?: AbortSignal): Promise<State> {
    return this.#set({ uninstall }, signal);
  }

  async #set(data: Record<string, string | null>, signal?: AbortSignal): Promise<State> {
    const { client, namespace } = this;
    const patch = (): Promise<Stored> => client.patch(this.#path, 'merge', { data }, { signal });
    const patched = await patch().catch(ignoring(404));
    if (patched) return stateOf(patched);
    const empty = { metadata: { name: STATE_CONFIG_MAP, labels: OWN_LABELS }, data: { version: '1' } };
    await client.create(pathTo('ConfigMap', namespace), empty, { signal }).catch(ignoring(409));
    return stateOf(await patch());
  }
}

interface Stored {
  data?: Record<string, string>;
}

function stateOf({ data = {} }: Stored): State {
  const keys = Object.keys(data).filter((key) => key.startsWith(REPLICA));
  const replicas = keys.map((key) => key.slice(REPLICA.length));
  return { replicas, uninstall: data.uninstall };
}
