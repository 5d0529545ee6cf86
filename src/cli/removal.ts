import { InputError } from '../base/errors.ts';
import { compare, shellWord } from '../base/text.ts';
import type { Settings } from '../config/config.ts';
import { rulesOf } from '../engine/features.ts';
import { judge } from '../engine/judge.ts';
import { excused, policyForChange } from '../engine/policy.ts';
import { type Finding, type Verdict, VERDICTS, worstOf } from '../engine/rule.ts';
import { readyBackends } from '../features/pods/backends.ts';
import { allProtected, protectedServices, servicesSelecting } from '../features/pods/protection.ts';
import type { Actor, Change } from '../kube/change.ts';
import { KINDS, MACHINE_KINDS } from '../kube/kinds.ts';
import { nameOf } from '../kube/objects/fields.ts';
import type { Store } from '../kube/store.ts';
import type { ClusterView } from '../kube/view.ts';
import type { OpenCluster } from './open.ts';
import { nearestTarget, type Target, targetName } from './target.ts';

export const REMOVABLE = ['Pod', ...MACHINE_KINDS, 'Node'] as const;

export interface RemovalAnswer {
  target: string;
  verdict: Verdict;
  /** Worst first. `object` is the target, or a pod or Service that it serves. */
  findings: (Finding & { object: string })[];
}

/** Nobody that a rule exempts. */
const ASKER: Actor = { username: 'can-remove', groups: [], command: true };

/** Whether a removal may begin, by the webhook's rules and overrides, whatever the modes. */
export async function askRemoval(cluster: OpenCluster, target: Target): Promise<RemovalAnswer> {
  const objects = await cluster.read();
  const questions = questionsAbout(objects, target, cluster.config);
  const findings = questions.size === 0 ? await answerUnseen(cluster, target, objects) : [];
  for (const [object, change] of questions) {
    findings.push(...(await ask(cluster, change, objects)).map((finding) => ({ ...finding, object })));
  }
  if (target.kind === 'Node') findings.push(...servicesOnlyOn(objects, target.name, cluster.config));
  const rank = ({ verdict, warning }: Finding): number => VERDICTS.indexOf(verdict) + (warning ? 0.5 : 0);
  findings.sort((a, b) => rank(b) - rank(a));
  return { target: targetName(target), verdict: worstOf(findings), findings };
}

/** By the name of the object that each is about. The host is last, so that its probes are the freshest. */
function questionsAbout(view: ClusterView, target: Target, settings: Settings): Map<string, Change> {
  const { kind, namespace, name } = target;
  const only = (change: Change | undefined): Map<string, Change> => new Map(change && [[targetName(target), change]]);
  if (kind === 'Pod') return only(view.get('Pod', namespace, name) && podQuestion(target));
  if (kind !== 'Node') {
    const machine = MACHINE_KINDS.map((one) => view.get(one, namespace, name)).find(Boolean);
    return only(machine && { type: 'remove-host', step: 'delete-machine', machine, actor: ASKER });
  }
  const node = view.get('Node', '', name);
  if (!node) return only(undefined);
  const pods = view
    .list('Pod')
    .filter((pod) => pod.spec.nodeName === name && servicesSelecting(view, pod, settings).length > 0)
    .map((pod): [string, Change] => [nameOf(pod), podQuestion(pod.metadata)])
    .sort(([a], [b]) => compare(a, b));
  return new Map([...pods, ...only({ type: 'remove-host', step: 'power-off', node, actor: ASKER })]);
}

function podQuestion({ namespace, name }: { namespace: string; name: string }): Change {
  return { type: 'remove-pod', by: 'question', namespace, name, actor: ASKER };
}

async function ask(cluster: OpenCluster, change: Change, objects: Store): Promise<Finding[]> {
  const view = await cluster.look(change, objects);
  const { features, config } = cluster;
  const now = cluster.now();
  const findings = judge(rulesOf(features), view, change, { now, settings: config });
  return excused(findings, policyForChange(view, config, now, change));
}

/** Each of these pods has a ready sibling, so no question about one pod shows that they all go together. */
function servicesOnlyOn(view: ClusterView, node: string, settings: Settings): RemovalAnswer['findings'] {
  return allProtected(view, settings).flatMap(({ service }): RemovalAnswer['findings'] => {
    const backends = readyBackends(view, service);
    if (backends.length < 2 || backends.some(({ spec }) => spec.nodeName !== node)) return [];
    const message = `all ${backends.length} of its ready backends are on ${node}, so the last must wait for a replacement.`;
    const remedy = 'Drain with the guard enforcing, or move one of them first.';
    return [{ rule: 'last-backend', verdict: 'allow', warning: true, object: nameOf(service), message, remedy }];
  });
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
