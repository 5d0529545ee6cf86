import { MANAGED } from '../../kube/marks.ts';
import { cel, type Match } from '../../kube/match.ts';
import { type ProtectedService, protectedServices } from './protection.ts';
import type { ClusterView } from '../../kube/view.ts';
import { KUBELETS, NEVER_HELD } from './parties.ts';

/** Beyond this many Services the API server would spend longer on the expression than the guard on the review. */
const MOST_SELECTORS = 50;

const CORE = { apiGroups: [''], apiVersions: ['v1'] };

const NOT_EXEMPT = {
  name: 'not-exempt',
  expression: `!(request.userInfo.username in ${cel(NEVER_HELD)}) && !(has(request.userInfo.groups) && ${cel(KUBELETS)} in request.userInfo.groups)`,
};

export function podRemovalMatches(view: ClusterView): Match[] {
  const services = [...protectedServices(view).values()].flat();
  const namespaces = namespacesOf(services);
  return [
    {
      // The review holds an Eviction, without the pod's labels. The deletion behind it is not reviewed again.
      name: 'pod-evictions',
      phase: 'validate',
      rules: [{ ...CORE, resources: ['pods/eviction'], operations: ['CREATE'] }],
      namespaces,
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

export function podCreationMatch(services: readonly ProtectedService[]): Match {
  return {
    name: 'pod-gates',
    phase: 'mutate',
    rules: [{ ...CORE, resources: ['pods'], operations: ['CREATE'] }],
    namespaces: namespacesOf(services),
    conditions: selectedBy(services, 'object'),
  };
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
    Object.entries(service.spec.selector)
      .map(([key, value]) => `${cel(key)} in ${labels} && ${labels}[${cel(key)}] == ${cel(value)}`)
      .sort()
      .join(' && '),
  );
  const any = [...others, ...[...new Set(selectors)].sort()];
  if (any.length > MOST_SELECTORS) return [];
  return [{ name: 'protected', expression: `has(${labels}) && (${any.map((one) => `(${one})`).join(' || ')})` }];
}
