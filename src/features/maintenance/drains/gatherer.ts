import { causeOf } from '../../../base/errors.ts';
import { distinct } from '../../../base/text.ts';
import type { Gatherer } from '../../../engine/feature.ts';
import { isMarked } from '../../../kube/marks.ts';
import { controllerOf, type KubeObject } from '../../../kube/objects/fields.ts';
import type { Query } from '../../../kube/query.ts';
import { readBeside, type Reader } from '../../../kube/read.ts';
import { selectorText } from '../../../kube/selectors.ts';
import type { Store } from '../../../kube/store.ts';
import { GRANT } from './evidence.ts';
import { BUDGETS, silentSince } from './pods.ts';

export function drainGatherer(reader: Reader): Gatherer {
  return {
    async gather(view, question, signal) {
      if (question.type !== 'survey' && question.type !== 'drain-node') return;
      const read = (queries: Query[]): Promise<KubeObject[]> => readBeside(view, reader, queries, signal);
      try {
        await (question.type === 'survey' ? readAll(view, read) : readNode(view, question.node.metadata.name, read));
        view.evidence.drains = {};
      } catch (error) {
        view.evidence.drains = { failure: causeOf(error) };
        view.gaps.push({ what: 'what blocks a drain', cause: causeOf(error), remedy: GRANT });
      }
    },
  };
}

type Read = (queries: Query[]) => Promise<KubeObject[]>;

async function readNode(view: Store, node: string, read: Read): Promise<void> {
  const pods = await read([{ kind: 'Pod', fieldSelector: `spec.nodeName=${node}` }]);
  const namespaces = distinct(pods.map(({ metadata }) => metadata.namespace));
  await read(namespaces.map((namespace) => ({ kind: 'PodDisruptionBudget', namespace })));
  // Its other pods show whether a budget that is used up will recover.
  const budgets = new Set(pods.flatMap((pod) => view.derive(BUDGETS).selecting(pod)));
  await read(
    [...budgets]
      .filter(({ status }) => !status.disruptionsAllowed)
      .map(({ metadata, spec }) => ({
        kind: 'Pod',
        namespace: metadata.namespace,
        labelSelector: selectorText(spec.selector?.matchLabels ?? {}),
      })),
  );
}

async function readAll(view: Store, read: Read): Promise<void> {
  await read([{ kind: 'PodDisruptionBudget' }]);
  const budgets = view.derive(BUDGETS);
  // This is the one list of every pod, so it also keeps those whose marks `check` looks at.
  const test = (pod: KubeObject): boolean =>
    (controllerOf(pod)?.kind ?? 'Job') === 'Job' ||
    pod.metadata.deletionTimestamp !== undefined ||
    budgets.selecting(pod).length > 0 ||
    isMarked(pod);
  // Any pod stops the drain of a silent Node, and its metadata does not say where it runs.
  const anySilent = view.list('Node').some((node) => silentSince(node) !== undefined);
  await read([{ kind: 'Pod', keep: anySilent ? undefined : { id: 'drains', test } }]);
}
