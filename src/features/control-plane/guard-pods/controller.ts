import type { Runtime } from '../../../engine/feature.ts';
import { ignoring } from '../../../kube/api/errors.ts';
import { pathOf, pathTo } from '../../../kube/api/paths.ts';
import { Controller } from '../../../kube/controller.ts';
import { isTrue } from '../../../kube/objects/fields.ts';
import type { Node } from '../../../kube/objects/hosts.ts';
import type { Pod, ReplicaSet } from '../../../kube/objects/workloads.ts';
import { guardPodsOf, guardSetName, isGuardObject } from '../../../topology/guard-pods.ts';
import type { ControlPlane, Host } from '../../../topology/host.ts';
import { needsOwnMember } from '../../../topology/inference.ts';
import { controlPlaneIn } from '../../../topology/locate.ts';
import { helperImage, type Image } from '../image.ts';
import { controlPlaneSettingsIn } from '../settings.ts';
import { readyGuardPodOf } from './budget.ts';
import { removeObject } from './release.ts';
import { CONTAINER, type GuardPodOptions, guardReplicaSet, HOST, IMAGE, TEMPLATE } from './replica-set.ts';
import { readResources } from './resources.ts';
import { guardedHosts, isViewComplete, wantsGuardPods } from './wanted.ts';

/** No watch shows a change of configuration. */
const RESYNC_MS = 2000;
/** While a pod cannot be made, how often the LimitRanges are read again. */
const REFIT_EVERY_MS = 10_000;

/** Keeps a ReplicaSet of one guard pod for each host. The keys are their names, and the empty one lists them. */
export function guardPodController(runtime: Runtime): Controller {
  const { cluster: cache, namespace } = runtime;
  const reconciler = new GuardSetReconciler(runtime);
  const controller: Controller = new Controller({
    name: 'guard-pods',
    longestBackoffMs: 30_000,
    watch(enqueue, signal) {
      cache.onChange(
        ['ReplicaSet', 'Pod'],
        (_, object) => {
          if (object && isGuardObject(object)) enqueue();
        },
        signal,
      );
      enqueue();
    },
    async reconcile(key) {
      const { view } = cache;
      if (!isViewComplete(runtime)) return key === '' ? { requeueAfter: RESYNC_MS } : undefined;
      if (key !== '') return reconciler.reconcile(key);
      for (const { metadata } of view.list('ReplicaSet', namespace).filter(isGuardObject))
        controller.enqueue(metadata.name);
      for (const { name } of guardedHosts(controlPlaneIn(view))) controller.enqueue(guardSetName(name));
      return { requeueAfter: RESYNC_MS };
    },
  });
  return controller;
}

class GuardSetReconciler {
  #image: { helperImage: string | undefined; image: Image } | undefined;
  #fitted: { at: number; resources: GuardPodOptions['resources'] } | undefined;

  constructor(private readonly runtime: Runtime) {}

  async reconcile(name: string): Promise<void> {
    const { cluster, client, namespace, config, policyFor } = this.runtime;
    const { view } = cluster;
    const plane = controlPlaneIn(view);
    const host = guardedHosts(plane).find((one) => guardSetName(one.name) === name);
    const found = view.get('ReplicaSet', namespace, name);
    if (!host || !wantsGuardPods(view, policyFor(), config())) {
      if (found && isGuardObject(found)) await removeObject(client, 'ReplicaSet', found);
      for (const pod of host ? guardPodsOf(view, host.name) : []) await removeObject(client, 'Pod', pod);
      return;
    }
    // A voter that has lost its Node keeps its ReplicaSet, for when the Node returns.
    if (!host.node) return;
    const options = await this.#optionsFor(plane, host, found);
    const template = await this.#apply(host.node, found, options, needsOwnMember(plane, host));
    for (const pod of guardPodsOf(view, host.name)) await this.#update(plane, pod, template, options.image.image);
  }

  /** Resolves with the digest of the template that is now in force. */
  async #apply(
    node: Node,
    found: ReplicaSet | undefined,
    options: GuardPodOptions,
    isProbed: boolean,
  ): Promise<string> {
    const { client, namespace } = this.runtime;
    const wanted = guardReplicaSet(node, options);
    const template = wanted.metadata.annotations[TEMPLATE];
    if (!found) {
      await client.create(pathTo('ReplicaSet', namespace), wanted).catch(ignoring(409));
      return template;
    }
    const current = found.metadata.annotations[TEMPLATE] ?? '';
    // The address of an API server that is stopped may not show.
    const wouldLoseProbe = isProbed && options.apiServer === undefined;
    if (wouldLoseProbe || (current === template && found.spec.replicas === 1)) return current;
    const metadata = { ...wanted.metadata, resourceVersion: found.metadata.resourceVersion };
    await client.replace(pathOf('ReplicaSet', found), { ...wanted, metadata });
    return template;
  }

  /** A drain that is being refused ends as soon as the pod that it waits for is gone, so that one is never deleted. */
  async #update(plane: ControlPlane, pod: Pod, template: string, image: string): Promise<void> {
    const { client } = this.runtime;
    const { labels, annotations } = pod.metadata;
    const isOfEarlierRelease = !(HOST in labels);
    if (isOfEarlierRelease) {
      const isAtRest = ({ name, node }: Host): boolean =>
        !node?.spec.unschedulable && readyGuardPodOf(plane.view, name) !== undefined;
      if (guardedHosts(plane).every(isAtRest)) await removeObject(client, 'Pod', pod);
    } else if (!pod.spec.nodeName) {
      if (annotations[TEMPLATE] !== template) await removeObject(client, 'Pod', pod);
    } else if (annotations[IMAGE] !== image) {
      const patch = {
        metadata: { annotations: { [IMAGE]: image } },
        spec: { containers: [{ name: CONTAINER, image }] },
      };
      await client.patch(pathOf('Pod', pod), 'strategic', patch).catch(ignoring(404));
    }
  }

  async #optionsFor(plane: ControlPlane, host: Host, found: ReplicaSet | undefined): Promise<GuardPodOptions> {
    const { client, namespace, config, now } = this.runtime;
    const asked = controlPlaneSettingsIn(config()).helperImage;
    if (!this.#image || this.#image.helperImage !== asked) {
      this.#image = { helperImage: asked, image: await helperImage(this.runtime) };
    }
    const isRefused = isTrue(found?.status.conditions ?? [], 'ReplicaFailure');
    if (!this.#fitted || (isRefused && now() - this.#fitted.at >= REFIT_EVERY_MS)) {
      this.#fitted = { at: now(), resources: await readResources(client, namespace) };
    }
    const apiServer = needsOwnMember(plane, host) ? host.apiServer?.url : undefined;
    return { image: this.#image.image, resources: this.#fitted.resources, apiServer };
  }
}
