// What the steps that give a host its helper share.
import { shellWord } from '../../../base/text.ts';
import type { LiveCluster } from '../../../engine/cluster/live.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { hasMovableManifests } from '../../../topology/distributions/kubeadm.ts';
import { HELPER_POD, type HelperSettings, imageForCommand } from '../../control-plane/index.ts';

/** Throws if the hosts would need a helper and its image is not known. */
export function helperSettings(cluster: LiveCluster, view: ClusterView, asked: string | undefined): HelperSettings {
  const { client, now, config } = cluster;
  const image = hasMovableManifests(view) ? imageForCommand(view, config, asked) : '';
  return { client, now, settings: config, image };
}

export function helperLogs(node: string): string {
  return `The helper's log says why:\nkubectl logs -n kube-system ${shellWord(`${HELPER_POD}-${node}`)}`;
}
