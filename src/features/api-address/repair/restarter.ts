import { compare } from '../../../base/text.ts';
import { type Clock, sleep } from '../../../base/waiting.ts';
import type { KubeClient } from '../../../kube/api/client.ts';
import { ignoring } from '../../../kube/api/errors.ts';
import { list } from '../../../kube/api/list.ts';
import { apiPath, pathOf, pathTo } from '../../../kube/api/paths.ts';
import { parseObject } from '../../../kube/kinds.ts';
import type { DaemonSet } from '../../../kube/objects/configuration.ts';
import { controllerOf, isTrue } from '../../../kube/objects/fields.ts';
import type { Node } from '../../../kube/objects/hosts.ts';
import type { Pod } from '../../../kube/objects/workloads.ts';
import { selectorText } from '../../../kube/selectors.ts';
import { isControlPlaneNode } from '../../../topology/roles.ts';
import { isCutOff, isOnNode } from '../consumers.ts';
import { listConsumers } from '../examine.ts';

/** A pod to replace. */
export interface Consumer {
  node: string;
  uid: string;
}

/** `cut-off`: its kubelet never ended the old pod, which says nothing about the address. */
export type Restart = 'reached' | 'failed' | 'cut-off';

interface Event {
  action?: string;
  metadata: { creationTimestamp: string };
}

const POLL_MS = 500;

/** Restarts a DaemonSet's pods by deleting them, which GitOps tools ignore, and sees whether each reaches the API. */
export class Restarter {
  constructor(
    private readonly client: KubeClient,
    private readonly daemonSet: DaemonSet,
    private readonly options: { now: Clock; timeoutMs: number; signal: AbortSignal; progress?: () => void },
  ) {}

  /** Workers first: a control-plane host may reach the API by ways that they lack, so it makes a poor canary. */
  async find(wanted: (pod: Pod) => boolean): Promise<{ reachable: Consumer[]; cutOff: string[] }> {
    const { client, daemonSet, options } = this;
    const consumers = await listConsumers(client, daemonSet, options.signal);
    const pods = consumers.filter((pod) => this.#isOwn(pod) && isOnNode(pod) && wanted(pod));
    if (pods.length === 0) return { reachable: [], cutOff: [] };
    const nodes = new Map((await this.#nodes()).map((node) => [node.metadata.name, node]));
    const hosts = [...nodes.values()].filter(isControlPlaneNode).map(({ metadata }) => metadata.name);
    const rank = ({ node }: Consumer): number => Number(hosts.includes(node));
    const all = pods
      .map(({ spec, metadata }) => ({ node: spec.nodeName ?? '', uid: metadata.uid }))
      .sort((a, b) => rank(a) - rank(b) || compare(a.node, b.node));
    return {
      reachable: all.filter(({ node }) => !isCutOff(nodes.get(node))),
      cutOff: all.filter(({ node }) => isCutOff(nodes.get(node))).map(({ node }) => node),
    };
  }

  /** May be called again for a pod that is already gone. */
  async restart({ node, uid }: Consumer): Promise<Restart> {
    const { now, timeoutMs, signal, progress } = this.options;
    const deadline = now() + timeoutMs;
    for (;;) {
      const pods = await this.#podsOn(node);
      const old = pods.find(({ metadata }) => metadata.uid === uid);
      const fresh = pods.find((pod) => pod !== old && isOnNode(pod));
      if (old && !old.metadata.deletionTimestamp) {
        await this.#delete(old);
      } else if (fresh && (await this.#hasReachedApi(fresh, node))) {
        return 'reached';
      } else if (now() > deadline) {
        // A kubelet that can reach the API would have ended the old pod by now.
        if (old) return 'cut-off';
        return (await this.#isCutOff(node)) ? 'cut-off' : 'failed';
      } else if (old && (await this.#isCutOff(node))) {
        return 'cut-off';
      }
      progress?.();
      await sleep(POLL_MS, signal);
    }
  }

  /** Without waiting for what replaces it. */
  async discardPodOn(node: string): Promise<void> {
    for (const pod of (await this.#podsOn(node)).filter(isOnNode)) await this.#delete(pod);
  }

  /** kube-proxy is Running and Ready with or without an API. The network plugins' readiness needs one. */
  async #hasReachedApi({ metadata, status }: Pod, node: string): Promise<boolean> {
    if (this.daemonSet.metadata.name !== 'kube-proxy') return isTrue(status.conditions, 'Ready');
    const query = { fieldSelector: `regarding.kind=Node,regarding.name=${node},reason=Starting` };
    const path = apiPath('events.k8s.io/v1', 'events', 'default');
    const { items } = await this.client.get<{ items: Event[] }>(path, { query, signal: this.options.signal });
    // Kubelets give the same reason. Both times are an API server's, so the node's clock does not matter.
    const created = Date.parse(metadata.creationTimestamp ?? '');
    return items.some(
      (event) => event.action === 'StartKubeProxy' && Date.parse(event.metadata.creationTimestamp) >= created,
    );
  }

  async #podsOn(node: string): Promise<Pod[]> {
    const { metadata, spec } = this.daemonSet;
    const query = {
      fieldSelector: `spec.nodeName=${node}`,
      labelSelector: selectorText(spec.selector?.matchLabels ?? {}),
    };
    const { items } = await this.client.get<{ items: unknown[] }>(pathTo('Pod', metadata.namespace), {
      query,
      signal: this.options.signal,
    });
    return items.map((item) => parseObject('Pod', item)).filter((pod) => this.#isOwn(pod));
  }

  /** A Node that has been deleted counts too. */
  async #isCutOff(node: string): Promise<boolean> {
    const found = await this.#nodes(node);
    return found.every(isCutOff);
  }

  async #nodes(name?: string): Promise<Node[]> {
    return (await list(this.client, { kind: 'Node', name }, this.options.signal)).objects as Node[];
  }

  /** Any other pod with these labels would not come back. */
  #isOwn(pod: Pod): boolean {
    return controllerOf(pod)?.uid === this.daemonSet.metadata.uid;
  }

  async #delete(pod: Pod): Promise<void> {
    const preconditions = { uid: pod.metadata.uid };
    await this.client
      .delete(pathOf('Pod', pod), { preconditions }, { signal: this.options.signal })
      .catch(ignoring(404, 409));
  }
}
