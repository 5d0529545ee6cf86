import type { Diagnosis } from '../../../engine/rule.ts';
import type { DaemonSet } from '../../../kube/objects/configuration.ts';
import { flagOf } from '../../../kube/objects/containers.ts';
import { nameOf } from '../../../kube/objects/fields.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { controlPlaneIn } from '../../../topology/locate.ts';
import { CONSUMERS } from '../consumers.ts';
import { HOST_VARIABLE } from '../copies.ts';

/** Cilium's other ways to find the API, as flags or as keys of cilium-config. */
const OPTIONS = ['k8s-api-server-urls', 'k8s-api-server', 'k8s-kubeconfig-path'];

/** It runs on for as long as the rules that kube-proxy left on each Node, or its own maps, are there. */
export function checkCiliumAddress(view: ClusterView): Diagnosis[] {
  const cilium = view.list('DaemonSet').find(({ metadata }) => metadata.name === CONSUMERS.cilium);
  if (!cilium || hasAddress(view, cilium) || mayRunKubeProxy(view)) return [];
  return [
    {
      rule: 'api-address',
      severity: 'warning',
      object: nameOf(cilium),
      message:
        'Cilium has no API address, and there is no kube-proxy. It reaches the API through the `kubernetes` Service, which only Cilium itself routes.',
      remedy:
        "Before any reboot, set k8sServiceHost and k8sServicePort in Cilium's Helm values to the cluster's address.",
      consequences: ['a Node that reboots or joins gets no pod network'],
    },
  ];
}

function hasAddress(view: ClusterView, { metadata, spec }: DaemonSet): boolean {
  const settings = view.get('ConfigMap', metadata.namespace, 'cilium-config')?.data ?? {};
  if (OPTIONS.some((option) => settings[option])) return true;
  const { containers, initContainers } = spec.template.spec;
  return [...containers, ...initContainers].some(
    (container) =>
      container.envFrom.length > 0 ||
      container.env.some(({ name, value, valueFrom }) => name === HOST_VARIABLE && (value || valueFrom)) ||
      OPTIONS.some((option) => flagOf(container, option)),
  );
}

/** A managed cluster may run it in a way that does not show. */
function mayRunKubeProxy(view: ClusterView): boolean {
  const { distribution, hosts } = controlPlaneIn(view);
  if (distribution.hasOwnProxy || !hosts.some(({ apiServer }) => apiServer?.pod)) return true;
  return (
    !view.covers('DaemonSet', 'kube-system') ||
    view.list('DaemonSet').some(({ metadata }) => metadata.name === CONSUMERS['kube-proxy']) ||
    view.list('Pod', 'kube-system').some(({ metadata }) => metadata.name.startsWith('kube-proxy-'))
  );
}
