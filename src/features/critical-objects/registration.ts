// Why a distribution's operators have not registered their APIServices.
import { nameOf } from '../../kube/objects/fields.ts';
import type { ClusterView } from '../../kube/view.ts';
import type { Bootstrap, Registrar } from '../../topology/distributions/distribution.ts';
import { distributionOf } from '../../topology/roles.ts';
import { type Cause, firstBrokenLink, hasReadyEndpoint } from './service-chain.ts';

/** What is wrong with the marker, if anything is and it was read. */
export function markerFault(view: ClusterView): Cause | undefined {
  const { name: distribution, bootstrap } = distributionOf(view);
  if (!bootstrap) return undefined;
  const { namespace, name } = bootstrap.marker;
  const object = nameOf({ kind: 'ConfigMap', metadata: bootstrap.marker });
  const marker = view.get('ConfigMap', namespace, name);
  if (marker ? marker.data.status === 'complete' : !view.covers('ConfigMap', namespace, name)) return undefined;
  const effect = `${distribution} registers no APIService until it says "complete"`;
  const proviso = 'Only a person can know that bootstrap has finished. Once it has, and the bootstrap host is gone:';
  if (!marker) {
    return {
      object,
      message: `the ConfigMap ${namespace}/${name} is missing, and ${effect}.`,
      remedy: `${proviso}\nkubectl -n ${namespace} create configmap ${name} --from-literal=status=complete`,
    };
  }
  const { status } = marker.data;
  return {
    object,
    message: `the ConfigMap ${namespace}/${name} has ${status === undefined ? 'no status' : `the status "${status}"`}, and ${effect}.${status === 'progressing' ? ' That is normal during an installation.' : ''}`,
    remedy: `${proviso}\nkubectl -n ${namespace} patch configmap ${name} --type=merge -p '{"data":{"status":"complete"}}'`,
    severity: status === 'progressing' ? 'warning' : 'error',
  };
}

/** For each operator that is waiting to register, what it waits for. The first also answers for what else is down. */
export function unregistered(view: ClusterView): { cause: Cause; consequence: string }[] {
  const { bootstrap } = distributionOf(view);
  if (!bootstrap) return [];
  return bootstrap.registrars
    .filter((registrar) => registrar.isWaiting(view))
    .flatMap((registrar, index) => {
      const cause = causeOfWaiting(view, bootstrap, registrar);
      const consequences = [registrar.consequence, ...(index === 0 ? bootstrap.casualties(view) : [])];
      return consequences.map((consequence) => ({ cause, consequence }));
    });
}

/** The operator looks at the Endpoints first and the marker second, and gives the same condition for both. */
function causeOfWaiting(view: ClusterView, { marker }: Bootstrap, { object, service, logCommand }: Registrar): Cause {
  const served = hasReadyEndpoint(view, service.namespace, service.name, 'Endpoints');
  const cause = (served === true ? undefined : firstBrokenLink(view, service, 'Endpoints')) ?? markerFault(view);
  if (cause) return cause;
  const unread = [
    served === undefined && `the Endpoints ${service.namespace}/${service.name}`,
    !view.covers('ConfigMap', marker.namespace, marker.name) && `the ConfigMap ${marker.namespace}/${marker.name}`,
  ].filter(Boolean);
  return {
    object,
    message:
      unread.length > 0
        ? `it is waiting to register its APIServices. The cause would show in ${unread.join(' or ')}, which could not be read.`
        : 'it is waiting to register its APIServices, though what it waits for is there.',
    remedy: `Read the operator's log:\n${logCommand}`,
  };
}
