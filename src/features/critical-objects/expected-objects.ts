// The ConfigMaps that each distribution should have.
import type { Diagnosis } from '../../engine/rule.ts';
import type { KubeObject } from '../../kube/objects/fields.ts';
import type { ClusterView } from '../../kube/view.ts';
import { kubeadm } from '../../topology/distributions/kubeadm.ts';
import { distributionOf } from '../../topology/roles.ts';
import { markerFault, unregistered } from './registration.ts';

const rule = 'protected-object';

export const KUBE_PROXY = { resource: 'configmaps', namespace: 'kube-system', name: 'kube-proxy' };
export const KUBEADM_CONFIG = { resource: 'configmaps', namespace: 'kube-system', name: 'kubeadm-config' };
export const CLUSTER_INFO = { resource: 'configmaps', namespace: 'kube-public', name: 'cluster-info' };

export function checkExpectedObjects(view: ClusterView): Diagnosis[] {
  return [...checkMarker(view), ...checkKubeProxy(view), ...checkKubeadm(view)];
}

export function runsKubeProxy(view: ClusterView): boolean {
  const daemonSet = view.get('DaemonSet', KUBE_PROXY.namespace, KUBE_PROXY.name);
  return daemonSet !== undefined && !daemonSet.metadata.deletionTimestamp;
}

/** Where it already holds an operator up, apiservice-availability reports it, with the consequences. */
function checkMarker(view: ClusterView): Diagnosis[] {
  const fault = markerFault(view);
  if (!fault || unregistered(view).some(({ cause }) => cause.object === fault.object)) return [];
  return [{ rule, severity: 'error', ...fault }];
}

function checkKubeProxy(view: ClusterView): Diagnosis[] {
  const daemonSet = view.get('DaemonSet', KUBE_PROXY.namespace, KUBE_PROXY.name);
  const mounted = daemonSet?.spec.template.spec.volumes.some(({ configMap }) => configMap?.name === KUBE_PROXY.name);
  const fault = runsKubeProxy(view) && mounted && faultOf(view, KUBE_PROXY);
  if (!fault) return [];
  const remedy =
    'On a control-plane host, with the configuration that the cluster was made from:\nkubeadm init phase addon kube-proxy --config FILE';
  return [{ rule, severity: 'error', ...fault, remedy, consequences: ['no new kube-proxy pod can start'] }];
}

function checkKubeadm(view: ClusterView): Diagnosis[] {
  if (!isKubeadm(view)) return [];
  const expected = [
    {
      fault: faultOf(view, KUBEADM_CONFIG, 'ClusterConfiguration'),
      phase: 'upload-config kubeadm',
      lost: 'kubeadm join and kubeadm upgrade fail',
    },
    {
      fault: faultOf(view, CLUSTER_INFO, 'kubeconfig'),
      phase: 'bootstrap-token',
      lost: 'no node can join with a token',
    },
  ];
  return expected.flatMap(({ fault, phase, lost }): Diagnosis[] => {
    const remedy = `On a control-plane host, with the configuration that the cluster was made from:\nkubeadm init phase ${phase} --config FILE`;
    return fault ? [{ rule, severity: 'warning', ...fault, remedy, consequences: [lost] }] : [];
  });
}

function isKubeadm(view: ClusterView): boolean {
  if (view.get('ConfigMap', KUBEADM_CONFIG.namespace, KUBEADM_CONFIG.name)) return true;
  const marked = ({ metadata }: KubeObject): boolean =>
    Object.keys(metadata.annotations).some((key) => key.startsWith('kubeadm.'));
  return distributionOf(view) === kubeadm && view.list('Pod', 'kube-system').some(marked);
}

function faultOf(
  view: ClusterView,
  { namespace, name }: typeof KUBE_PROXY,
  key?: string,
): Pick<Diagnosis, 'object' | 'message'> | undefined {
  const object = `configmap/${namespace}/${name}`;
  const data = view.get('ConfigMap', namespace, name)?.data;
  if (data)
    return key && !(key in data) ? { object, message: `the ConfigMap ${namespace}/${name} has no ${key}.` } : undefined;
  return view.covers('ConfigMap', namespace, name)
    ? { object, message: `the ConfigMap ${namespace}/${name} is missing.` }
    : undefined;
}
