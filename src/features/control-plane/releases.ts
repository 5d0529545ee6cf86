// Which releases of Kubernetes and etcd a control plane runs.
import type SemVer from 'semver/classes/semver.js';
import { isBelow, versionOf } from '../../base/versions.ts';
import { isKind } from '../../kube/kinds.ts';
import { releaseOf } from '../../kube/objects/containers.ts';
import type { ControlPlane } from '../../topology/host.ts';
import { runsApiServer } from '../../topology/roles.ts';
import { mainContainer } from '../../topology/static-pods.ts';

/** Each host's, as its Machine or else its kubelet gives it. */
export function runningVersions({ hosts }: ControlPlane): (string | undefined)[] {
  return hosts.map(({ machine, node }) =>
    machine && isKind(machine, 'Machine') ? machine.spec.version : node?.status.nodeInfo.kubeletVersion,
  );
}

/** One for each API server. Undefined where its image does not show it. */
export function apiServerVersions({ hosts, distribution }: ControlPlane): (SemVer | undefined)[] {
  return hosts
    .filter(({ node, apiServer }) => apiServer?.pod !== undefined || runsApiServer(node))
    .map(({ node, apiServer }) => {
      // There the kubelet is part of the same program too.
      if (distribution.embedsControllers) return versionOf(node?.status.nodeInfo.kubeletVersion);
      const version = versionOf(releaseOf(mainContainer(apiServer?.pod, 'kube-apiserver')));
      return version?.major === 1 ? version : undefined;
    });
}

export const LOSES_WRITES = 'can lose writes in silence after a crash, as can every release from 3.5.0 to 3.5.2';

export function losesWrites(etcdVersion: string | undefined): boolean {
  return isBelow(etcdVersion, '3.5.3') && !isBelow(etcdVersion, '3.5.0');
}
