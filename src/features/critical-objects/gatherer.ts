import type { Gatherer } from '../../engine/feature.ts';
import { isKind } from '../../kube/kinds.ts';
import { type KubeObject, nameOf } from '../../kube/objects/fields.ts';
import type { Query } from '../../kube/query.ts';
import { gapFor, readBeside, readInto } from '../../kube/read.ts';
import type { Store } from '../../kube/store.ts';
import type { Sources } from '../../topology/sources.ts';
import { POD_REQUESTS } from './drain-requests.ts';
import { KUBE_PROXY } from './expected-objects.ts';
import { deadWebhooks, hasRuleFor, intercepts } from './webhooks.ts';

export function criticalObjectsGatherer(sources: Sources): Gatherer {
  return {
    async gather(view, question, signal) {
      if (question.type === 'delete') await readDependents(sources, view, question.object, signal);
      if (question.type === 'survey') await readInterceptedPods(sources, view, signal);
    },
  };
}

/** An uninstaller deletes the dependent first and the dependency at once, sooner than a watch reports it. */
async function readDependents(sources: Sources, view: Store, object: KubeObject, signal: AbortSignal): Promise<void> {
  const { namespace, name } = KUBE_PROXY;
  if (isKind(object, 'Service')) await readInto(view, sources, [{ kind: 'APIService' }], signal);
  if (nameOf(object) === `configmap/${namespace}/${name}`) {
    await readInto(view, sources, [{ kind: 'DaemonSet', namespace, name }], signal);
  }
}

/** A dump holds only the pods that could stop a drain, and a dead webhook adds to those. */
async function readInterceptedPods(sources: Sources, view: Store, signal: AbortSignal): Promise<void> {
  const webhooks = deadWebhooks(view, sources.now())
    .map(({ webhook }) => webhook)
    .filter((webhook) => POD_REQUESTS.some((request) => hasRuleFor(webhook, request)));
  if (webhooks.length === 0) return;
  const test = (pod: KubeObject): boolean =>
    webhooks.some((webhook) => POD_REQUESTS.some((request) => intercepts(view, webhook, request, pod)));
  const query: Query = { kind: 'Pod', keep: { id: 'intercepted', test } };
  await readBeside(view, sources, [query], signal).catch((error: unknown) => view.gaps.push(gapFor(query, error)));
}
