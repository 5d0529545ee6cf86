// Why OpenShift's operators have not registered their APIServices.
import { conditionOf, nameOf } from '../../kube/objects/fields.ts';
import type { ClusterView } from '../../kube/view.ts';
import { MARKER, REGISTRARS } from '../../topology/distributions/openshift.ts';
import { type Cause, firstBrokenLink, hasReadyEndpoint } from './service-chain.ts';

export const MARKER_NAME = nameOf({ kind: 'ConfigMap', metadata: MARKER });

/** What is wrong with the marker, if anything is and it was read. */
export function markerFault(view: ClusterView): Cause | undefined {
  const { namespace, name } = MARKER;
  const marker = view.get('ConfigMap', namespace, name);
  if (marker ? marker.data.status === 'complete' : !view.covers('ConfigMap', namespace, name)) return undefined;
  const effect = 'OpenShift registers no APIService until it says "complete"';
  const proviso = 'Only a person can know that bootstrap has finished. Once it has, and the bootstrap host is gone:';
  if (!marker) {
    return {
      object: MARKER_NAME,
      message: `the ConfigMap ${namespace}/${name} is missing, and ${effect}.`,
      remedy: `${proviso}\nkubectl -n ${namespace} create configmap ${name} --from-literal=status=complete`,
    };
  }
  const { status } = marker.data;
  return {
    object: MARKER_NAME,
    message: `the ConfigMap ${namespace}/${name} has ${status === undefined ? 'no status' : `the status "${status}"`}, and ${effect}.${status === 'progressing' ? ' That is normal during an installation.' : ''}`,
    remedy: `${proviso}\nkubectl -n ${namespace} patch configmap ${name} --type=merge -p '{"data":{"status":"complete"}}'`,
    severity: status === 'progressing' ? 'warning' : 'error',
  };
}

/** For each operator that is waiting to register, what it waits for. */
export function unregistered(view: ClusterView): { cause: Cause; consequence: string }[] {
  return REGISTRARS.filter(({ operator }) => isWaiting(view, operator)).map(
    ({ operator, namespace, service, apis }) => ({
      cause: causeOfWaiting(view, operator, namespace, service),
      consequence: `clusteroperator/${operator} reports PreconditionNotReady and registers no APIService, so ${apis} cannot be served`,
    }),
  );
}

/** The other operators that are down, as most are while there are no Routes. */
export function operatorsDown(view: ClusterView): string[] {
  return view
    .list('ClusterOperator')
    .filter(
      ({ metadata, status }) =>
        conditionOf(status.conditions, 'Available')?.status === 'False' && !isWaiting(view, metadata.name),
    )
    .map((operator) => `${nameOf(operator)} is not available`);
}

function isWaiting(view: ClusterView, operator: string): boolean {
  const available = conditionOf(view.get('ClusterOperator', '', operator)?.status.conditions ?? [], 'Available');
  const said = `${available?.reason ?? ''}\n${available?.message ?? ''}`;
  return available?.status === 'False' && /APIServices(_|Available: )PreconditionNotReady/.test(said);
}

/** The operator looks at the Endpoints first and the marker second, and gives the same condition for both. */
function causeOfWaiting(view: ClusterView, operator: string, namespace: string, name: string): Cause {
  const served = hasReadyEndpoint(view, namespace, name, 'Endpoints');
  const cause =
    (served === true ? undefined : firstBrokenLink(view, { namespace, name }, 'Endpoints')) ?? markerFault(view);
  if (cause) return cause;
  const unread = [
    served === undefined && `the Endpoints ${namespace}/${name}`,
    !view.covers('ConfigMap', MARKER.namespace, MARKER.name) && `the ConfigMap ${MARKER.namespace}/${MARKER.name}`,
  ].filter(Boolean);
  return {
    object: `clusteroperator/${operator}`,
    message:
      unread.length > 0
        ? `it is waiting to register its APIServices. The cause would show in ${unread.join(' or ')}, which could not be read.`
        : 'it is waiting to register its APIServices, though what it waits for is there.',
    remedy: `Read the operator's log:\nkubectl -n openshift-${operator.replace('openshift-', '')}-operator logs deployment/${operator}-operator`,
  };
}
