import type { Settings } from '../../config/config.ts';
import { MANAGED } from '../../kube/marks.ts';
import { cel, type Match } from '../../kube/match.ts';
import type { ClusterView } from '../../kube/view.ts';
import { GATE } from './holds.ts';
import { KUBELETS, NEVER_HELD } from './parties.ts';
import { allProtected, type ProtectedService, surgeNamespaces } from './protection.ts';
import { some } from './queries.ts';

/** Beyond this the API server would spend longer on the expression than the guard on the review, and soon refuse it. */
const LONGEST_EXPRESSION = 10_000;

const CORE = { apiGroups: [''], apiVersions: ['v1'] };

const NOT_EXEMPT = {
  name: 'not-exempt',
  expression: `!(request.userInfo.username in ${cel(NEVER_HELD)}) && !(has(request.userInfo.groups) && ${cel(KUBELETS)} in request.userInfo.groups)`,
};

const GATED_BUT_UNLABELLED = {
  name: 'gated-but-unlabelled',
  expression: `has(object.spec.readinessGates) && object.spec.readinessGates.exists(gate, gate.conditionType == ${cel(GATE)}) && !(has(object.metadata.labels) && ${cel(MANAGED)} in object.metadata.labels)`,
};

export function podRemovalMatches(view: ClusterView, settings: Settings): Match[] {
  const services = allProtected(view, settings);
  const namespaces = namespacesOf(services);
  return [
    {
      // The review holds an Eviction, without the pod's labels. The deletion behind it is not reviewed again.
      name: 'pod-evictions',
      phase: 'validate',
      rules: [{ ...CORE, resources: ['pods/eviction'], operations: ['CREATE'] }],
      namespaces: [...new Set([...namespaces, ...surgeNamespaces(view)])].sort(),
      conditions: [NOT_EXEMPT],
    },
    {
      name: 'pod-deletions',
      phase: 'validate',
      rules: [{ ...CORE, resources: ['pods'], operations: ['DELETE'] }],
      namespaces,
      conditions: [
        NOT_EXEMPT,
        { name: 'not-terminating', expression: '!has(oldObject.metadata.deletionTimestamp)' },
        ...selectedBy(services, 'oldObject', [`${cel(MANAGED)} in oldObject.metadata.labels`]),
      ],
    },
  ];
}

export function podCreationMatches(view: ClusterView, settings: Settings): Match[] {
  const services = allProtected(view, settings).filter(({ gated }) => gated);
  const creation: Pick<Match, 'phase' | 'rules'> = {
    phase: 'mutate',
    rules: [{ ...CORE, resources: ['pods'], operations: ['CREATE'] }],
  };
  return [
    { ...creation, name: 'pod-gates', namespaces: namespacesOf(services), conditions: selectedBy(services, 'object') },
    // A backup restores pods before their Services, and into any namespace.
    { ...creation, name: 'restored-pods', conditions: [GATED_BUT_UNLABELLED] },
  ];
}

function namespacesOf(services: readonly ProtectedService[]): string[] {
  return [...new Set(services.map(({ service }) => service.metadata.namespace))].sort();
}

/** An objectSelector cannot say "this selector or that one". */
function selectedBy(
  services: readonly ProtectedService[],
  pod: string,
  others: string[] = [],
): NonNullable<Match['conditions']> {
  const labels = `${pod}.metadata.labels`;
  const selectors = services.map(({ service }) =>
    Object.entries(some(service.spec.selector))
      .map(([key, value]) => `${cel(key)} in ${labels} && ${labels}[${cel(key)}] == ${cel(value)}`)
      .join(' && '),
  );
  const any = [...others, ...[...new Set(selectors)].sort()];
  const expression = `has(${labels}) && (${any.map((one) => `(${one})`).join(' || ')})`;
  return expression.length > LONGEST_EXPRESSION ? [] : [{ name: 'protected', expression }];
}
