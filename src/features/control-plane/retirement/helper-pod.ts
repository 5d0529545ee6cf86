import { createHash } from 'node:crypto';
import type { Runtime } from '../../../engine/feature.ts';
import type { KubeClient } from '../../../kube/api/client.ts';
import { ignoring } from '../../../kube/api/errors.ts';
import { getObject } from '../../../kube/api/get.ts';
import { pathTo } from '../../../kube/api/paths.ts';
import { GUARD_NAME, OWN_LABELS } from '../../../kube/marks.ts';

/** It allows a hostPath wherever static pods run. */
const NAMESPACE = 'kube-system';
const MOUNT = '/host/kubernetes';

export interface HelperTask {
  node: string;
  /** The client URL of the member on that host. */
  member: string;
  restoreAfterMs: number;
}

/** Creates the helper unless one is at work. One that has finished has put the API server back, so it is replaced. */
export async function ensureHelper(runtime: Runtime, guarded: KubeClient, task: HelperTask): Promise<void> {
  const found = await getObject(guarded, 'Pod', { namespace: NAMESPACE, name: helperName(task.node) });
  if (found) {
    if (!['Succeeded', 'Failed'].includes(found.status.phase ?? '')) return;
    await deleteHelper(guarded, task.node);
  }
  await guarded.create(pathTo('Pod', NAMESPACE), helperPod(task, await helperImage(runtime))).catch(ignoring(409));
}

export async function deleteHelper(guarded: KubeClient, node: string): Promise<void> {
  await guarded.delete(pathTo('Pod', NAMESPACE, helperName(node))).catch(ignoring(404));
}

export function helperName(node: string): string {
  const name = `${GUARD_NAME}-retire-${node}`;
  return name.length <= 253 ? name : `${GUARD_NAME}-retire-${createHash('sha256').update(node).digest('hex')}`;
}

async function helperImage({ config, client, namespace, podName }: Runtime): Promise<string> {
  const { helperImage: configured } = config().controlPlane;
  if (configured) return configured;
  const own = await getObject(client, 'Pod', { namespace, name: podName }).catch(ignoring(403));
  const image = own?.spec.containers[0]?.image;
  if (!image) throw new Error("the guard's own image is not known: set controlPlane.helperImage");
  return image;
}

function helperPod({ node, member, restoreAfterMs }: HelperTask, image: string): object {
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: {
      name: helperName(node),
      // Cluster API drains the Node again on every reconcile during the hook.
      labels: { ...OWN_LABELS, 'cluster.x-k8s.io/drain': 'skip' },
    },
    spec: {
      nodeName: node,
      hostNetwork: true,
      restartPolicy: 'OnFailure',
      priorityClassName: 'system-node-critical',
      automountServiceAccountToken: false,
      enableServiceLinks: false,
      tolerations: [{ operator: 'Exists' }],
      volumes: [{ name: 'kubernetes', hostPath: { path: '/etc/kubernetes', type: 'Directory' } }],
      containers: [
        {
          name: 'retire',
          image,
          args: ['retire-apiserver', `--root=${MOUNT}`, `--member=${member}`, `--restore-after=${restoreAfterMs}ms`],
          volumeMounts: [{ name: 'kubernetes', mountPath: MOUNT }],
          resources: { requests: { cpu: '10m', memory: '64Mi' } },
          securityContext: {
            // The manifest and etcd's client key belong to root.
            runAsUser: 0,
            allowPrivilegeEscalation: false,
            readOnlyRootFilesystem: true,
            capabilities: { drop: ['ALL'] },
            seLinuxOptions: { type: 'spc_t' },
          },
        },
      ],
    },
  };
}
