import type { KubeClient } from '../../../kube/api/client.ts';
import { pathOf } from '../../../kube/api/paths.ts';
import type { ControlPlane } from '../../../topology/host.ts';
import { flagsPatchCommand } from '../../control-plane/index.ts';
import type { Lack } from './lacks.ts';

interface WithArgs {
  spec?: { kubeadmConfigSpec?: { clusterConfiguration?: { apiServer?: { extraArgs?: unknown } } } };
}

/** How to give the flags to hosts that Cluster API makes. Only a self-hosted cluster shows its KubeadmControlPlane. */
export async function clusterApiPatch(
  client: KubeClient,
  { kcp }: ControlPlane,
  lacks: readonly Lack[],
): Promise<string> {
  const flags = lacks.map(({ flag, value }) => ({ name: flag, value }));
  const rollout = 'Cluster API makes these hosts, and replaces them all when their flags change.';
  if (kcp && !('topology.cluster.x-k8s.io/owned' in kcp.metadata.labels)) {
    const { spec } = await client.get<WithArgs>(pathOf('KubeadmControlPlane', kcp));
    const args = spec?.kubeadmConfigSpec?.clusterConfiguration?.apiServer?.extraArgs;
    return `${rollout} To do that:\n${flagsPatchCommand(kcp, args, flags)}`;
  }
  const patch = { kubeadmConfigSpec: { clusterConfiguration: { apiServer: { extraArgs: flags } } } };
  const where = "the spec of this cluster's KubeadmControlPlane, or of its ClusterClass's template";
  return `${rollout} In the management cluster, add this to ${where}, keeping the extraArgs that it has:\n${JSON.stringify(patch)}`;
}
