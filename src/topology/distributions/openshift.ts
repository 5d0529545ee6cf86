import { isKind, type ObjectOf } from '../../kube/kinds.ts';
import { conditionOf, nameOf } from '../../kube/objects/fields.ts';
import { CONTROLLERS, type Distribution, type Registrar } from './distribution.ts';

const ETCD = 'openshift-etcd';
const API_SERVER = 'openshift-kube-apiserver';
const MARKER = { namespace: 'kube-system', name: 'bootstrap' };

export const openShift: Distribution = {
  name: 'OpenShift',
  recognises: (view) =>
    view.list('ClusterVersion').length + view.list('ClusterOperator').length + view.list('Pod', ETCD).length > 0 ||
    view.get('Namespace', '', API_SERVER) !== undefined,
  reads: {
    always: [{ kind: 'ClusterVersion' }],
    recognised: [{ kind: 'ClusterOperator' }, { kind: 'ConfigMap', ...MARKER }],
  },
  // An arbiter has a vote, and no API server.
  nodeRoles: ['node-role.kubernetes.io/arbiter'],
  machines: {
    kind: 'OpenShiftMachine',
    roleLabel: 'machine.openshift.io/cluster-api-machine-role',
    roles: ['master', 'arbiter'],
    webhook: 'openshift-machines',
  },
  pods: {
    namespaces: [
      { namespace: ETCD },
      { namespace: API_SERVER },
      ...CONTROLLERS.map((name) => ({ namespace: `openshift-${name}` })),
    ],
    isEtcd: ({ metadata }) => metadata.namespace === ETCD && metadata.labels.app === 'etcd',
    isApiServer: ({ metadata: { namespace, name, labels } }) =>
      namespace === API_SERVER &&
      (labels.app === API_SERVER || /^kube-apiserver-(?!guard-|startup-monitor-)/.test(name)),
    // The label has the prefix for the scheduler only.
    isController: ({ metadata: { namespace, labels } }, name) =>
      namespace === `openshift-${name}` && [name, namespace].includes(labels.app ?? ''),
  },
  schedulerNamespace: 'openshift-kube-scheduler',
  hasOwnProxy: true,
  sharesMembers: true,
  // Its variables hold the credentials. etcdctl refuses a flag that a variable also sets.
  etcdctl: () => ({ container: 'etcdctl', command: ['env', '-u', 'ETCDCTL_ENDPOINTS', 'etcdctl'] }),
  removesMemberOf: (machine) =>
    isKind(machine, 'OpenShiftMachine') &&
    machine.spec.lifecycleHooks.preDrain.some(({ name }) => name === 'EtcdQuorumOperator'),
  dnsService: 'openshift-dns/dns-default',
  bootstrap: {
    marker: MARKER,
    harm: "keep OpenShift's operators from registering their APIServices, Routes among them",
    registrars: [
      registrar('openshift-apiserver', 'openshift-apiserver', 'Routes, Projects and Images'),
      registrar('authentication', 'openshift-oauth-apiserver', 'Users and OAuth tokens'),
    ],
    // Most operators are down while there are no Routes.
    casualties: (view) =>
      view
        .list('ClusterOperator')
        .filter((one) => conditionOf(one.status.conditions, 'Available')?.status === 'False' && !isWaiting(one))
        .map((operator) => `${nameOf(operator)} is not available`),
  },
};

function registrar(operator: string, namespace: string, apis: string): Registrar {
  const object = `clusteroperator/${operator}`;
  return {
    object,
    service: { namespace, name: 'api' },
    isWaiting: (view) => isWaiting(view.get('ClusterOperator', '', operator)),
    consequence: `${object} reports PreconditionNotReady and registers no APIService, so ${apis} cannot be served`,
    logCommand: `kubectl -n openshift-${operator.replace('openshift-', '')}-operator logs deployment/${operator}-operator`,
  };
}

function isWaiting(operator: ObjectOf<'ClusterOperator'> | undefined): boolean {
  const available = conditionOf(operator?.status.conditions ?? [], 'Available');
  const said = `${available?.reason ?? ''}\n${available?.message ?? ''}`;
  return available?.status === 'False' && /APIServices(_|Available: )PreconditionNotReady/.test(said);
}
