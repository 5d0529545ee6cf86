import { isBelow } from '../../../base/versions.ts';
import type { KubeadmControlPlane } from '../../../kube/objects/hosts.ts';

/** Below 1.31 KubeadmControlPlane removes the member without waiting for other pre-terminate hooks. */
export function waitsForHooks({ spec }: KubeadmControlPlane): boolean {
  return !isBelow(spec.version, '1.31.0');
}
