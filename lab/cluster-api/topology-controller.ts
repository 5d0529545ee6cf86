import { ApiError } from '../api.ts';
import { objectPath } from '../resources.ts';
import type { ClusterApi } from './cluster-api.ts';
import type { Result } from './loop.ts';
import { type Cluster, CONTROL_PLANE_GROUP, type KubeadmControlPlane, TOPOLOGY_OWNED } from './objects.ts';

const DRY_RUN = 'topology.cluster.x-k8s.io/dry-run';

/** The stand-in for the controller that passes a Cluster's topology on to its KubeadmControlPlane. */
export class TopologyController {
  constructor(private readonly capi: ClusterApi) {}

  async reconcile(): Promise<Result> {
    const { api, kinds, reference } = this.capi;
    const [cluster, kcp] = await Promise.all([
      api.get<Cluster>(kinds.cluster, reference),
      api.get<KubeadmControlPlane>(kinds.controlPlane, reference),
    ]);
    const topology = cluster?.spec.topology;
    if (!topology || !kcp || cluster.spec.paused || cluster.metadata.deletionTimestamp) return undefined;
    // One upgrade has to finish before the next is passed on.
    const version = kcp.status?.version === kcp.spec.version ? topology.version : kcp.spec.version;
    const { replicas } = topology.controlPlane;
    if (version === kcp.spec.version && replicas === kcp.spec.replicas) return undefined;
    await this.apply({ version, replicas }, true);
    await this.apply({ version, replicas }, false);
    this.capi.record(this.capi.name, `topology passed on: ${replicas} at ${version}`);
    return undefined;
  }

  private async apply(spec: object, dryRun: boolean): Promise<void> {
    const { apiVersion, kinds, name, namespace, reference } = this.capi;
    const body = {
      apiVersion: `${CONTROL_PLANE_GROUP}/${apiVersion}`,
      kind: 'KubeadmControlPlane',
      metadata: {
        name,
        namespace,
        labels: { [TOPOLOGY_OWNED]: '' },
        ...(dryRun && { annotations: { [DRY_RUN]: '' } }),
      },
      spec,
    };
    const query = `fieldManager=capi-topology&force=true${dryRun ? '&dryRun=All' : ''}`;
    const answer = await this.capi
      .as('capi-system', 'capi-manager')
      .request('PATCH', `${objectPath(kinds.controlPlane, reference)}?${query}`, {
        body,
        contentType: 'application/apply-patch+yaml',
      });
    if (answer.ok) return;
    this.capi.record(name, `topology refused: ${answer.message}`);
    throw new ApiError('apply the topology', answer);
  }
}
