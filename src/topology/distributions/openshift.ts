import type { ClusterView } from '../../kube/view.ts';

/** OpenShift's operators register no APIService until this ConfigMap says `status: complete`. */
export const MARKER = { namespace: 'kube-system', name: 'bootstrap' } as const;

/** The ClusterOperators that register APIServices, and the Service that each waits for. */
export const REGISTRARS = [
  {
    operator: 'openshift-apiserver',
    namespace: 'openshift-apiserver',
    service: 'api',
    apis: 'Routes, Projects and Images',
  },
  {
    operator: 'authentication',
    namespace: 'openshift-oauth-apiserver',
    service: 'api',
    apis: 'Users and OAuth tokens',
  },
] as const;

export function isOpenShift(view: ClusterView): boolean {
  return (
    view.list('ClusterVersion').length > 0 ||
    view.list('ClusterOperator').length > 0 ||
    view.get('Namespace', '', 'openshift-kube-apiserver') !== undefined
  );
}
