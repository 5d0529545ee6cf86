import { InputError } from '../../base/errors.ts';
import { compare, shellWord } from '../../base/text.ts';
import type { OpenCluster } from '../../engine/cluster/cluster.ts';
import { rulesOf } from '../../engine/features.ts';
import { judge } from '../../engine/judge.ts';
import { excused, policyFor, policyForChange } from '../../engine/policy.ts';
import { type Finding, type Verdict, VERDICTS, worstOf } from '../../engine/rule.ts';
import type { Actor, Change, HostRemoval } from '../../kube/change.ts';
import { KINDS, MACHINE_KINDS } from '../../kube/kinds.ts';
import { nameOf } from '../../kube/objects/fields.ts';
import type { AnyMachine, Node } from '../../kube/objects/hosts.ts';
import type { Service } from '../../kube/objects/networking.ts';
import type { Pod } from '../../kube/objects/workloads.ts';
import type { Store } from '../../kube/store.ts';
import { nearestTarget, type Target, targetName } from '../../kube/target.ts';
import type { ClusterView } from '../../kube/view.ts';
import { podsOn } from '../../topology/drained-pods.ts';
import {
  isReplacedFirst,
  listingOnly,
  narrowedTo,
  ownLabels,
  protectedServices,
  readyBackends,
  servicesSelecting,
} from '../pods/index.ts';
import { homeOf } from './drains/machines.ts';
import { BUDGETS, PODS_BY_BUDGET } from './drains/pods.ts';

export const REMOVABLE = ['Pod', ...MACHINE_KINDS, 'Node'] as const;

export interface RemovalAnswer {
  target: string;
  verdict: Verdict;
  /** Worst first. `object` is the target, or a pod or Service that it serves. */
  findings: (Finding & { object: string })[];
}

type Judge = Pick<OpenCluster, 'features' | 'config' | 'now'>;

/** Nobody that a rule exempts. */
const ASKER: Actor = { username: 'can-remove', groups: [], command: true };

/** Whether a removal may begin, by the webhook's rules and overrides, whatever the modes. */
export async function askRemoval(cluster: OpenCluster, target: Target): Promise<RemovalAnswer> {
  // Otherwise only the control plane's Machines are read.
  const isMachine = target.kind !== 'Pod' && target.kind !== 'Node';
  const objects = await (isMachine ? cluster.lookAtGuard(MACHINE_KINDS) : cluster.read());
  const change = changeFor(objects, target);
  const findings = change?.type === 'remove-host' ? await askDrain(cluster, objects, change) : [];
  // The host is last, so that its probes are the freshest.
  if (change) findings.push(...answer(cluster, await cluster.look(change, objects), change, targetName(target)));
  else findings.push(...(await answerUnseen(cluster, target, objects)));
  return { target: targetName(target), verdict: worstOf(findings), findings: worstFirst(findings) };
}

export function worstFirst<T extends Finding>(findings: readonly T[]): T[] {
  const rank = ({ verdict, warning }: Finding): number => VERDICTS.indexOf(verdict) + (warning ? 0.5 : 0);
  return findings.toSorted((a, b) => rank(b) - rank(a));
}

export function powerOff(node: Node): Change {
  return { type: 'remove-host', step: 'power-off', node, actor: ASKER };
}

function drainOf(node: Node, machine?: AnyMachine): Change {
  return { type: 'drain-node', node, machine, actor: ASKER };
}

async function askDrain(
  cluster: OpenCluster,
  objects: Store,
  removal: HostRemoval,
): Promise<RemovalAnswer['findings']> {
  if (removal.step !== 'delete-machine') {
    return judgeDrain(cluster, await cluster.look(drainOf(removal.node), objects), removal.node);
  }
  const { machine } = removal;
  const view = await cluster.look({ type: 'machine-drain', machine }, objects);
  const findings = judgeMachineDrain(cluster, view, machine);
  const policy = policyFor(view, cluster.config, cluster.now(), machine);
  return findings.flatMap((finding) => excused([finding], policy).map((one) => ({ ...finding, ...one })));
}

function judgeMachineDrain(cluster: Judge, view: ClusterView, machine: AnyMachine): RemovalAnswer['findings'] {
  const nodeName = machine.status.nodeRef?.name;
  if (!nodeName) return [];
  const home = homeOf(view, machine);
  const node = home?.get('Node', '', nodeName);
  if (node && home === view) return judgeDrain(cluster, view, node, machine);
  // This guard protects no pod of another cluster.
  if (node && home) return answer(cluster, home, drainOf(node, machine), nameOf(node));
  if (home?.covers('Node')) return [];
  const about = { rule: 'drain-blocker', object: nameOf(machine) };
  const message = `its Node ${nodeName} ${view.saved ? 'was not saved' : 'could not be read'}, so what its drain would meet is not known.`;
  if (view.saved) return [{ ...about, verdict: 'allow', warning: true, message }];
  const remedy = home?.gaps[0]?.remedy ?? 'Let this user list the Nodes of its cluster.';
  return [{ ...about, verdict: 'unknown', message, remedy }];
}

function changeFor(view: ClusterView, target: Target): Change | undefined {
  const { kind, namespace, name } = target;
  if (kind === 'Pod') return view.get('Pod', namespace, name) && podQuestion(target);
  if (kind === 'Node') {
    const node = view.get('Node', '', name);
    return node && powerOff(node);
  }
  const machine = MACHINE_KINDS.map((one) => view.get(one, namespace, name)).find(Boolean);
  return machine && { type: 'remove-host', step: 'delete-machine', machine, actor: ASKER };
}

function podQuestion({ namespace, name }: { namespace: string; name: string }): Change {
  return { type: 'remove-pod', by: 'question', namespace, name, actor: ASKER };
}

/** Whether the drain would finish, and what each protected pod's eviction would meet. */
export function judgeDrain(
  cluster: Judge,
  view: ClusterView,
  node: Node,
  machine?: AnyMachine,
): RemovalAnswer['findings'] {
  const { config: settings } = cluster;
  const pods = podsOn(view, node)
    .map((pod) => ({ pod, services: servicesSelecting(view, pod, settings).map(({ service }) => service) }))
    .filter(({ services }) => services.length > 0)
    .sort((a, b) => compare(nameOf(a.pod), nameOf(b.pod)));
  const ofPods = pods.flatMap(({ pod, services }) => {
    const own = aroundPod(view, pod, services);
    const findings = answer(cluster, own, podQuestion(pod.metadata), nameOf(pod));
    if (view.saved && findings.some(({ verdict }) => verdict === 'unknown')) return withoutEndpoints(pod);
    const waits = findings.some(({ verdict }) => verdict === 'wait');
    return waits && isReplacedFirst(own, pod, { now: cluster.now(), settings }) ? findings.map(asRemark) : findings;
  });
  return [
    ...answer(cluster, view, drainOf(node, machine), nameOf(node)),
    ...ofPods,
    ...[...new Set(pods.flatMap(({ services }) => services))].flatMap((service) => ifOnlyOn(view, node, service)),
  ];
}

/** Only what bears on this pod's eviction, so that judging every pod takes linear time. */
function aroundPod(view: ClusterView, pod: Pod, services: readonly Service[]): ClusterView {
  const budgets = view.derive(BUDGETS).selecting(pod, ownLabels(pod));
  const ofServices = services.map((service) => narrowedTo(view, service));
  const pods = [
    ...ofServices.flatMap((own) => own.list('Pod')),
    ...budgets.flatMap((budget) => view.derive(PODS_BY_BUDGET).get(budget) ?? []),
  ];
  return listingOnly(view, {
    Pod: [...new Set(pods)],
    EndpointSlice: ofServices.flatMap((own) => own.list('EndpointSlice')),
    PodDisruptionBudget: budgets,
  });
}

/** `kubectl cluster-info dump` has none. The webhook lets such a pod go, so it would not stop the drain. */
function withoutEndpoints(pod: Pod): RemovalAnswer['findings'] {
  const message = `no endpoints were saved, so it is not known whether ${pod.metadata.name} is its Service's last backend.`;
  const remedy = 'Save them into the folder:\nkubectl get endpointslices -A -o yaml > endpointslices.yaml';
  return [{ rule: 'last-backend', verdict: 'allow', warning: true, object: nameOf(pod), message, remedy }];
}

/** Only the eviction starts the replacement, so waiting for one beforehand would never end. */
function asRemark<T extends Finding>(finding: T): T {
  if (finding.verdict !== 'wait') return finding;
  const message = `${finding.message} An enforcing guard starts one during the drain.`;
  return {
    ...finding,
    verdict: 'allow',
    warning: true,
    message,
    remedy: 'Drain with the guard enforcing, or add a replica first.',
  };
}

export function answer(cluster: Judge, view: ClusterView, change: Change, object: string): RemovalAnswer['findings'] {
  const { features, config } = cluster;
  const now = cluster.now();
  const findings = judge(rulesOf(features), view, change, { now, settings: config });
  return excused(findings, policyForChange(view, config, now, change)).map((finding) => ({ ...finding, object }));
}

/** Each of its pods has a ready sibling, so no question about one pod shows that they all go together. */
function ifOnlyOn(view: ClusterView, { metadata: { name } }: Node, service: Service): RemovalAnswer['findings'] {
  const backends = readyBackends(narrowedTo(view, service), service);
  if (backends.length < 2 || backends.some(({ spec }) => spec.nodeName !== name)) return [];
  const { namespace, name: serviceName } = service.metadata;
  const message = `all ${backends.length} ready backends of Service ${namespace}/${serviceName} are on ${name}, so the last must wait for a replacement.`;
  const remedy = 'Drain with the guard enforcing, or move one of them first.';
  return [{ rule: 'last-backend', verdict: 'allow', warning: true, object: nameOf(service), message, remedy }];
}

async function answerUnseen(cluster: OpenCluster, target: Target, objects: Store): Promise<RemovalAnswer['findings']> {
  const object = targetName(target);
  const { because, others } = await cluster.explainAbsence(target, objects);
  const hint = nearestTarget(target, others);
  if (because === 'missing') throw new InputError(`${object} not found.${hint}`);
  const rule = target.kind === 'Pod' ? 'endpoint-withdrawal' : 'etcd-quorum';
  // A pod is known to have been left out as unprotected only if the Services, and their pods, were read.
  const servicesRead = objects.covers('Service', target.namespace);
  const backendsRead =
    !protectedServices(objects, cluster.config).has(target.namespace) || objects.covers('Pod', target.namespace);
  if (because === 'unprotected' && servicesRead && backendsRead) {
    const message = objects.saved
      ? `a dump holds every protected pod, and ${object} is not among them.${hint}`
      : `no protected Service selects ${object}.`;
    return [{ rule, verdict: 'allow', object, message }];
  }
  const plural = because === 'unprotected' && !servicesRead ? 'services' : KINDS[target.kind].plural;
  const where = target.namespace ? ` in ${target.namespace}` : '';
  const flag = target.namespace ? ` -n ${shellWord(target.namespace)}` : '';
  const message = `the ${plural}${where} ${objects.saved ? 'were not saved' : 'could not be read'}, so nothing is known of ${object}.${hint}`;
  const remedy = objects.saved
    ? `Save them into the folder:\nkubectl get ${plural}${flag} -o yaml > ${plural}.yaml`
    : `Grant "get" and "list" on ${plural}.`;
  return [{ rule, verdict: 'unknown', object, message, remedy }];
}
