import { OWN_LABELS } from '../../../kube/marks.ts';
import type { Node } from '../../../kube/objects/hosts.ts';
import type { Image } from '../image.ts';
import { COMPONENT, GUARD_POD } from './wanted.ts';

export const CONTAINER = 'guard-pod';
export const IMAGE = 'kube-interlock.dev/image';

/** It has no budget, so with the guard dead nothing refuses its eviction. */
export function guardPod(name: string, { metadata }: Node, { image, imagePullPolicy, ...fromGuard }: Image): object {
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: {
      name,
      labels: { ...OWN_LABELS, [COMPONENT]: GUARD_POD },
      annotations: { [IMAGE]: image, 'descheduler.alpha.kubernetes.io/prefer-no-eviction': 'true' },
      // kubectl refuses to drain a pod with no controller, and skips a DaemonSet's.
      ownerReferences: [{ apiVersion: 'v1', kind: 'Node', name: metadata.name, uid: metadata.uid, controller: true }],
    },
    spec: {
      ...fromGuard,
      nodeName: metadata.name,
      tolerations: [{ operator: 'Exists' }],
      // It is gone once it is evicted, whether or not its kubelet is there to say so.
      terminationGracePeriodSeconds: 0,
      automountServiceAccountToken: false,
      enableServiceLinks: false,
      securityContext: { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } },
      containers: [
        {
          name: CONTAINER,
          image,
          imagePullPolicy,
          args: ['guard-pod'],
          // No requests, so that a full host still admits it.
          securityContext: {
            allowPrivilegeEscalation: false,
            readOnlyRootFilesystem: true,
            capabilities: { drop: ['ALL'] },
          },
        },
      ],
    },
  };
}
