import { listOf } from '../../../base/text.ts';
import type { DiagnosisBody, Rule } from '../../../engine/rule.ts';
import { flagNamesOf, flagOf } from '../../../kube/objects/containers.ts';
import { findApiServerArgs } from '../../../kube/objects/documents.ts';
import { nameOf } from '../../../kube/objects/fields.ts';
import type { Pod } from '../../../kube/objects/workloads.ts';
import type { ClusterView } from '../../../kube/view.ts';
import type { Host } from '../../../topology/host.ts';
import { controlPlaneIn } from '../../../topology/locate.ts';
import { mainContainer } from '../../../topology/static-pods.ts';
import { ADVISED_FLAGS } from '../prepare/lacks.ts';

/** kubeadm writes these by itself. */
const KUBEADM_FLAGS = new Set(
  `advertise-address allow-privileged authorization-mode client-ca-file enable-admission-plugins
   enable-bootstrap-token-auth etcd-cafile etcd-certfile etcd-keyfile etcd-servers insecure-port
   kubelet-client-certificate kubelet-client-key kubelet-preferred-address-types proxy-client-cert-file
   proxy-client-key-file requestheader-allowed-names requestheader-client-ca-file requestheader-extra-headers-prefix
   requestheader-group-headers requestheader-username-headers secure-port service-account-issuer
   service-account-key-file service-account-signing-key-file service-cluster-ip-range tls-cert-file
   tls-private-key-file`.split(/\s+/),
);
/** Of those, the lists that people add to by hand. */
const KUBEADM_VALUES = { 'enable-admission-plugins': 'NodeRestriction', 'authorization-mode': 'Node,RBAC' };
const DECRYPTS = 'encryption-provider-config';

export const manifestDrift: Rule = {
  id: 'manifest-drift',
  about: {
    summary: "An API server's flags must be in kubeadm-config.",
    why: '`kubeadm upgrade` and `kubeadm join` write the manifest from kubeadm-config alone. A flag that was added by hand is dropped, and without the one that decrypts Secrets the API server cannot read any.',
    gates: 'Nothing at admission. `roll --in-place` does not begin.',
    reports: 'A flag of a running API server that kubeadm-config lacks. For those that `prepare` adds, only as advice.',
    remedy: 'Record the flag in kubeadm-config, also if a kubeadm patch adds it.',
  },
  check: (view, { workload }) => (workload ? [] : driftIn(view)).map((drift) => ({ rule: 'manifest-drift', ...drift })),
};

export function driftIn(view: ClusterView): DiagnosisBody[] {
  const config = view.get('ConfigMap', 'kube-system', 'kubeadm-config');
  const recorded = findApiServerArgs(config?.data.ClusterConfiguration ?? '');
  const { hosts } = controlPlaneIn(view);
  if (!config || !recorded || isByClusterApi(hosts)) return [];

  const flags = new Set<string>();
  const drifted: string[] = [];
  for (const { name, apiServer } of hosts) {
    const dropped = ownFlagsOf(apiServer?.pod).filter((flag) => !recorded.includes(flag));
    for (const flag of dropped) flags.add(flag);
    if (dropped.length > 0) drifted.push(name);
  }
  if (flags.size === 0) return [];
  // Without these the cluster works as before, and only its maintenance is noticed.
  const isOnlyAdvised = [...flags].every((flag) => ADVISED_FLAGS.includes(flag));
  const names = listOf(
    [...flags].map((flag) => `--${flag}`),
    Infinity,
  );
  return [
    {
      severity: isOnlyAdvised ? 'info' : 'warning',
      object: nameOf(config),
      message: `kubeadm-config lacks ${names}, which the API server has on ${listOf(drifted)}. The next upgrade or join drops what it lacks.`,
      remedy: isOnlyAdvised
        ? 'Record it:\nkubectl interlock prepare --yes'
        : 'Add each to apiServer.extraArgs, and any file that it names to apiServer.extraVolumes:\nkubectl -n kube-system edit configmap kubeadm-config',
      consequences: flags.has(DECRYPTS) ? ['that API server could then read no encrypted Secret'] : undefined,
    },
  ];
}

/** Cluster API makes each host from its KubeadmControlPlane, patches included. */
export function isByClusterApi(hosts: readonly Host[]): boolean {
  return hosts.some(({ machine, node }) => machine ?? node?.metadata.annotations['cluster.x-k8s.io/machine']);
}

/** Those that kubeadm would not write, or not with that value. */
function ownFlagsOf(pod: Pod | undefined): string[] {
  const container = mainContainer(pod, 'kube-apiserver');
  if (!container) return [];
  const flags = flagNamesOf(container).filter((flag) => !KUBEADM_FLAGS.has(flag));
  for (const [flag, usual] of Object.entries(KUBEADM_VALUES)) {
    const value = flagOf(container, flag);
    if (value !== undefined && value !== usual) flags.push(flag);
  }
  return flags;
}
