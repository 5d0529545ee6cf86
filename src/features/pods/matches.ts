import type { Settings } from '../../config/config.ts';
import { cel, type Match } from '../../kube/match.ts';
import type { ClusterView } from '../../kube/view.ts';
import { KUBELETS, NEVER_HELD, PROGRAM_PREFIXES } from './callers.ts';
import { GATE } from './old-gate.ts';
import { WORKLOAD_KINDS } from './owners.ts';
import { allProtected, keepsLastBackend, type ProtectedService, surgeNamespaces } from './protection.ts';
import { firstLabelsOf } from './queries.ts';
import { podSettingsIn } from './settings.ts';

/** Beyond this the API server would spend longer on the expression than the guard on the review, and soon refuse it. */
const LONGEST_EXPRESSION = 10_000;

const CORE = { apiGroups: [''], apiVersions: ['v1'] };

const NOT_EXEMPT = {
  name: 'not-exempt',
  expression: `!(request.userInfo.username in ${cel(NEVER_HELD)}) && !(has(request.userInfo.groups) && ${cel(KUBELETS)} in request.userInfo.groups)`,
};

const BY_A_PERSON = {
  name: 'by-a-person',
  expression: `!${cel(PROGRAM_PREFIXES)}.exists(prefix, request.userInfo.username.startsWith(prefix))`,
};

const NOT_TERMINATING = { name: 'not-terminating', expression: '!has(oldObject.metadata.deletionTimestamp)' };

const OF_A_WORKLOAD = {
  name: 'of-a-workload',
  expression: `has(object.metadata.ownerReferences) && object.metadata.ownerReferences.exists(owner, owner.kind in ${cel(WORKLOAD_KINDS)})`,
};

const HAS_OLD_GATE = {
  name: 'has-old-gate',
  expression: `has(object.spec.readinessGates) && object.spec.readinessGates.exists(gate, gate.conditionType == ${cel(GATE)})`,
};

/** The review holds an Eviction, without the pod's labels. The deletion behind it is not reviewed again. */
export function evictionMatch(view: ClusterView, settings: Settings): Match {
  return {
    name: 'pod-evictions',
    phase: 'validate',
    rules: [{ ...CORE, resources: ['pods/eviction'], operations: ['CREATE'] }],
    namespaces: [...new Set([...namespacesOf(allProtected(view, settings)), ...surgeNamespaces(view)])].sort(),
    conditions: [NOT_EXEMPT],
  };
}

/** By default this matches nothing, so that no deletion ever waits for the guard. */
export function deletionMatch(view: ClusterView, settings: Settings): Match {
  const services = allProtected(view, settings).filter(({ service }) => keepsLastBackend(view, service, settings));
  return {
    name: 'pod-deletions',
    phase: 'validate',
    rules: [{ ...CORE, resources: ['pods'], operations: ['DELETE'] }],
    namespaces: namespacesOf(services),
    conditions: [BY_A_PERSON, NOT_TERMINATING, ...selectedBy(services, 'oldObject')],
  };
}

export function creationMatches(view: ClusterView, settings: Settings): Match[] {
  const services = podSettingsIn(settings).sleep > 0 ? allProtected(view, settings) : [];
  const creation: Pick<Match, 'phase' | 'rules'> = {
    phase: 'mutate',
    rules: [{ ...CORE, resources: ['pods'], operations: ['CREATE'] }],
  };
  return [
    {
      ...creation,
      name: 'pod-sleeps',
      namespaces: namespacesOf(services),
      conditions: [OF_A_WORKLOAD, ...selectedBy(services, 'object')],
      // A later webhook may inject a sidecar.
      reinvoke: true,
    },
    // A backup restores pods before their Services, and into any namespace.
    { ...creation, name: 'restored-pods', conditions: [HAS_OLD_GATE] },
  ];
}

function namespacesOf(services: readonly ProtectedService[]): string[] {
  return [...new Set(services.map(({ service }) => service.metadata.namespace))].sort();
}

/** An objectSelector cannot say "this selector or that one". */
function selectedBy(services: readonly ProtectedService[], pod: string): NonNullable<Match['conditions']> {
  const labels = `${pod}.metadata.labels`;
  const selectors = services.map(({ service }) =>
    Object.entries(firstLabelsOf(service.spec.selector))
      .map(([key, value]) => `${cel(key)} in ${labels} && ${labels}[${cel(key)}] == ${cel(value)}`)
      .join(' && '),
  );
  const any = [...new Set(selectors)].sort();
  const expression = `has(${labels}) && (${any.map((one) => `(${one})`).join(' || ')})`;
  return expression.length > LONGEST_EXPRESSION ? [] : [{ name: 'protected', expression }];
}
