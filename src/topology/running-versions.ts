import { groupBy } from '../base/collections.ts';
import { compare } from '../base/text.ts';
import type { ControlPlane } from './host.ts';
import { memberName } from './hosts.ts';
import { imageVersionOf } from './static-pods.ts';

export interface VersionInUse {
  version: string;
  nodes: string[];
}

/** Of each component, the commonest first. One whose version nothing shows is left out. */
export interface RunningVersions {
  /** Of every Node, workers included. */
  kubelet: VersionInUse[];
  apiServer: VersionInUse[];
  etcd: VersionInUse[];
}

export function runningVersions(plane: ControlPlane): RunningVersions {
  const kubelets = plane.view.list('Node').map(({ metadata, status }) => ({
    node: metadata.name,
    version: status.nodeInfo.kubeletVersion,
  }));
  const apiServers = plane.hosts.map(({ name, apiServer }) => {
    const version = imageVersionOf(apiServer?.pod, 'kube-apiserver');
    return { node: name, version: version && `v${version}` };
  });
  const members = plane.members.map((member) => ({ node: memberName(plane, member), version: member.version }));
  return { kubelet: byVersion(kubelets), apiServer: byVersion(apiServers), etcd: byVersion(members) };
}

function byVersion(all: { node: string; version: string | undefined }[]): VersionInUse[] {
  const inUse: VersionInUse[] = [];
  for (const [version, same] of groupBy(all, (one) => one.version)) {
    if (version) inUse.push({ version, nodes: same.map(({ node }) => node).sort() });
  }
  return inUse.sort((a, b) => b.nodes.length - a.nodes.length || compare(a.version, b.version));
}
