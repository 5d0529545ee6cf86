import { causeOf } from '../../../base/errors.ts';
import { distinct } from '../../../base/text.ts';
import type { Gatherer } from '../../../engine/feature.ts';
import { isMarked } from '../../../kube/marks.ts';
import { controllerOf, type KubeObject } from '../../../kube/objects/fields.ts';
import type { AnyMachine } from '../../../kube/objects/hosts.ts';
import { claimsOf } from '../../../kube/objects/workloads.ts';
import type { Query } from '../../../kube/query.ts';
import { gapFor, readBeside, type Reader, readInto } from '../../../kube/read.ts';
import { selectorText } from '../../../kube/selectors.ts';
import type { Store } from '../../../kube/store.ts';
import { clusterRefOf, workloadKey } from '../../../topology/locate.ts';
import type { Sources } from '../../../topology/sources.ts';
import { GRANT, DRAINS } from './evidence.ts';
import { homeOf } from './machines.ts';
import { mayBePeer, operatorOf } from './operators.ts';
import { BUDGETS, silentSince } from './pods.ts';

type Read = (queries: Query[]) => Promise<KubeObject[]>;

export function drainGatherer(sources: Sources): Gatherer {
  return {
    async gather(view, question, signal) {
      if (question.type === 'survey') await readDrains(view, sources, signal, (read) => readAll(view, read));
      if (question.type === 'drain-node') {
        await readDrains(view, sources, signal, (read) => readNode(view, question.node.metadata.name, read));
      }
      if (question.type === 'machine-drain') await readMachine(view, sources, question.machine, signal);
      if (question.type === 'plan') {
        const isRead = view.covers('Pod') && view.covers('PodDisruptionBudget');
        DRAINS.set(view, isRead ? {} : { failure: 'permission denied' });
      }
      // A volume can tie its pod to one Node.
      if (['survey', 'drain-node', 'plan'].includes(question.type) && hasVolumes(view)) {
        await readVolumes(view, sources, signal);
      }
    },
  };
}

async function readDrains(
  view: Store,
  reader: Reader,
  signal: AbortSignal,
  work: (read: Read) => Promise<void>,
): Promise<void> {
  try {
    await work((queries) => readBeside(view, reader, queries, signal));
    DRAINS.set(view, {});
  } catch (error) {
    DRAINS.set(view, { failure: causeOf(error) });
    view.gaps.push({ what: 'what blocks a drain', cause: causeOf(error), remedy: GRANT });
  }
}

function hasVolumes(view: Store): boolean {
  return view.list('Machine').length > 0 || view.list('Pod').some((pod) => claimsOf(pod).length > 0);
}

async function readVolumes(view: Store, reader: Reader, signal: AbortSignal): Promise<void> {
  const query: Query = { kind: 'PersistentVolume' };
  await readInto(view, reader, [query], signal).catch((error: unknown) => view.gaps.push(gapFor(query, error)));
}

/** The control plane's gatherer has read the Nodes of a workload cluster by now, or has said why it could not. */
async function readMachine(view: Store, sources: Sources, machine: AnyMachine, signal: AbortSignal): Promise<void> {
  const cluster = homeOf(view, machine) === view ? undefined : clusterRefOf(view, machine);
  const home = cluster ? view.workloads.get(workloadKey(cluster)) : view;
  const node = machine.status.nodeRef?.name;
  if (!node || !home?.get('Node', '', node)) return;
  const client = cluster ? await sources.workloads.connect(cluster.namespace, cluster.name, signal) : sources.client;
  const reader = { client, now: sources.now };
  await readDrains(home, reader, signal, (read) => readNode(home, node, read));
  await readVolumes(home, reader, signal);
}

async function readNode(view: Store, node: string, read: Read): Promise<void> {
  const pods = await read([{ kind: 'Pod', fieldSelector: `spec.nodeName=${node}` }]);
  const namespaces = distinct(pods.map(({ metadata }) => metadata.namespace));
  await read(namespaces.map((namespace) => ({ kind: 'PodDisruptionBudget', namespace })));
  // Its other pods show whether a budget that is used up will recover.
  const budgets = new Set(pods.flatMap((pod) => view.derive(BUDGETS).selecting(pod)));
  await read(
    [...budgets]
      .filter(({ status }) => !status.disruptionsAllowed)
      .map((budget) => ({
        kind: 'Pod',
        namespace: budget.metadata.namespace,
        labelSelector: selectorText(operatorOf(budget)?.peers ?? budget.spec.selector?.matchLabels ?? {}),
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
    mayBePeer(pod) ||
    isMarked(pod);
  // Any pod stops the drain of a silent Node, and its metadata does not say where it runs.
  const anySilent = view.list('Node').some((node) => silentSince(node) !== undefined);
  await read([{ kind: 'Pod', keep: anySilent ? undefined : { id: 'drains', test } }]);
}
