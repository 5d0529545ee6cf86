import type { Release, Runtime } from '../../../engine/feature.ts';
import type { KubeClient } from '../../../kube/api/client.ts';
import { ignoring } from '../../../kube/api/errors.ts';
import { getObject } from '../../../kube/api/get.ts';
import { list } from '../../../kube/api/list.ts';
import { pathOf, pathTo } from '../../../kube/api/paths.ts';
import { Controller, type Result } from '../../../kube/controller.ts';
import { type KubeObject, nameOf } from '../../../kube/objects/fields.ts';
import type { Node } from '../../../kube/objects/hosts.ts';
import { isLive, type Pod } from '../../../kube/objects/workloads.ts';
import { guardPodOf, hostNodes } from '../../../topology/guard-pods.ts';
import { helperImage } from '../image.ts';
import { DRAINED, drainedOf, unmark } from './drained.ts';
import { CONTAINER, guardPod, IMAGE } from './pod.ts';
import { canRunPod, isGuardPod, wantsGuardPods } from './wanted.ts';

/** No watch shows a change of configuration. */
const RESYNC_MS = 2000;
/** The longest that another webhook may hold the same eviction. */
const EVICTED_WITHIN_MS = 30_000;

/** Keeps a guard pod on each host that has not been drained. The keys are Nodes, and the empty one lists them. */
export function guardPodController(runtime: Runtime): Controller {
  const { cluster: cache, namespace } = runtime;
  const reconciler = new GuardPodReconciler(runtime);
  const controller: Controller = new Controller({
    name: 'guard-pods',
    longestBackoffMs: 30_000,
    watch(enqueue, signal) {
      const concerns = (object: KubeObject): boolean => isGuardPod(object) || DRAINED in object.metadata.annotations;
      cache.onChange(['Node', 'Pod'], (_, object) => object && concerns(object) && enqueue(), signal);
      enqueue();
    },
    async reconcile(key) {
      const { view } = cache;
      if (key !== '') return reconciler.reconcile(key);
      if (view.covers('Node') && view.covers('Pod', namespace)) {
        const placed = view.list('Pod', namespace).filter(isGuardPod);
        for (const { spec } of placed) if (spec.nodeName) controller.enqueue(spec.nodeName);
        for (const { metadata } of hostNodes(view)) controller.enqueue(metadata.name);
      }
      return { requeueAfter: RESYNC_MS };
    },
  });
  return controller;
}

class GuardPodReconciler {
  /** The Nodes that have had their pod. A cordoned one that has lost it was drained, even if no replica saw that. */
  readonly #guarded = new Set<string>();
  #ownImage: string | undefined;

  constructor(private readonly runtime: Runtime) {}

  async reconcile(name: string): Promise<Result> {
    const { cluster, client, namespace, config, policyFor, now } = this.runtime;
    const { view } = cluster;
    const node = hostNodes(view).find(({ metadata }) => metadata.name === name);
    const pod = view.list('Pod', namespace).find((one) => isGuardPod(one) && one.spec.nodeName === name);
    const wanted = node !== undefined && wantsGuardPods(view, policyFor(), config());
    if (!wanted) this.#guarded.delete(name);
    if (pod && !(wanted && isLive(pod))) return remove(client, pod);
    if (!node) return undefined;

    if (DRAINED in node.metadata.annotations) {
      if (!wanted || !node.spec.unschedulable) return unmark(client, node);
      const mark = drainedOf(node);
      // Something else refused the eviction after the guard had admitted it.
      const stayed = mark && mark.pod === pod?.metadata.uid && now() - mark.at > EVICTED_WITHIN_MS;
      return stayed ? unmark(client, node, { uncordon: mark.cordoned }) : undefined;
    }
    if (!pod) return wanted && this.#lacksPod(node) ? this.#create(node) : undefined;
    this.#guarded.add(name);
    return this.#update(pod);
  }

  #lacksPod(node: Node): boolean {
    const drained = DRAINED in node.metadata.annotations || this.#guarded.has(node.metadata.name);
    return canRunPod(node) && !(node.spec.unschedulable && drained);
  }

  async #create(cached: Node): Promise<void> {
    const { client, cluster, namespace } = this.runtime;
    // The watch of pods can show an eviction before that of Nodes shows its cordon.
    const node = await getObject(client, 'Node', cached.metadata);
    if (!node || !this.#lacksPod(node)) return;
    const pod = guardPod(guardPodOf(cluster.view, node).name, node, await helperImage(this.runtime));
    await client.create(pathTo('Pod', namespace), pod).catch(ignoring(409));
  }

  /** In place, so that an upgrade of the guard leaves no host without its pod. */
  async #update(pod: Pod): Promise<void> {
    const { client, config } = this.runtime;
    const image = config().controlPlane.helperImage ?? (this.#ownImage ??= (await helperImage(this.runtime)).image);
    // A policy may rewrite the image on its way in, so the annotation holds what was asked for.
    if (pod.metadata.annotations[IMAGE] === image) return;
    const patch = { metadata: { annotations: { [IMAGE]: image } }, spec: { containers: [{ name: CONTAINER, image }] } };
    await client.patch(pathOf('Pod', pod), 'strategic', patch).catch(ignoring(404));
  }
}

async function remove(client: KubeClient, pod: KubeObject): Promise<void> {
  const options = { gracePeriodSeconds: 0, preconditions: { uid: pod.metadata.uid } };
  await client.delete(pathOf('Pod', pod), options).catch(ignoring(404, 409));
}

/** A Node that was drained stays cordoned: someone may be working on it. */
export const releaseGuardPods: Release = async ({ client, namespace }) => {
  const isMarked = ({ metadata }: KubeObject): boolean => DRAINED in metadata.annotations;
  const pods = await list(client, { kind: 'Pod', namespace, keep: { id: 'guard pods', test: isGuardPod } });
  for (const pod of pods.objects) await remove(client, pod);
  const nodes = await list(client, { kind: 'Node', keep: { id: 'drained', test: isMarked } });
  for (const node of nodes.objects as Node[]) await unmark(client, node);
  return pods.objects.map((pod) => `deleted ${nameOf(pod)}`);
};
