import type { V1Pod, V1PodSpec } from '@kubernetes/client-node';
import type { Runtime } from '../../../engine/feature.ts';
import type { KubeClient } from '../../../kube/api/client.ts';
import { ignoring } from '../../../kube/api/errors.ts';
import { getObject } from '../../../kube/api/get.ts';
import { pathTo } from '../../../kube/api/paths.ts';
import { GUARD_NAME, nameAfter, OWN_LABELS } from '../../../kube/marks.ts';
import { helperImage } from '../image.ts';

/** It allows a hostPath wherever static pods run. */
const NAMESPACE = 'kube-system';
const MOUNT = '/host/kubernetes';
/** The API shows it with its Node's name appended. */
export const STATIC_HELPER = `${GUARD_NAME}-retired`;

export interface HelperTask {
  node: string;
  /** The client URL of the member on that host. */
  member: string;
  restoreAfterMs: number;
}

export interface StaticHelperTask {
  node: string;
  /** The other API servers' own URLs. */
  peers: string[];
  /** The client URL of the member on that host, and of those that may lead in its place, best first. */
  member?: string;
  heirs: string[];
  /** The cluster's address. */
  address?: string;
}

/** Creates the helper unless one is at work. One that has finished has put the API server back, so it is replaced. */
export async function ensureHelper(runtime: Runtime, guarded: KubeClient, task: HelperTask): Promise<void> {
  const found = await getObject(guarded, 'Pod', { namespace: NAMESPACE, name: helperName(task.node) });
  if (found) {
    if (!['Succeeded', 'Failed'].includes(found.status.phase ?? '')) return;
    await deleteHelper(guarded, task.node);
  }
  const { image } = await helperImage(runtime);
  await guarded.create(pathTo('Pod', NAMESPACE), helperPod(task, image)).catch(ignoring(409));
}

export async function deleteHelper(guarded: KubeClient, node: string): Promise<void> {
  await guarded.delete(pathTo('Pod', NAMESPACE, helperName(node))).catch(ignoring(404));
}

export function helperName(node: string): string {
  return nameAfter(`${GUARD_NAME}-retire-`, node);
}

function helperPod({ node, member, restoreAfterMs }: HelperTask, image: string): object {
  const args = ['retire-apiserver', `--root=${MOUNT}`, `--member=${member}`, `--restore-after=${restoreAfterMs}ms`];
  return podOnHost(helperName(node), image, args, { nodeName: node, restartPolicy: 'OnFailure' });
}

/** Creates a pod that gives the host its static helper, and ends. */
export async function createInstaller(client: KubeClient, task: StaticHelperTask, image: string): Promise<void> {
  const { node, peers, heirs, member, address } = task;
  const flags = { root: MOUNT, node, peer: peers, heir: heirs, member, address };
  const words = Object.entries(flags).flatMap(([flag, all = []]) => [all].flat().map((one) => `--${flag}=${one}`));
  const helper = podOnHost(STATIC_HELPER, image, ['keep-retired', ...words], { restartPolicy: 'Always' });
  const args = ['install-helper', MOUNT, JSON.stringify(helper)];
  const installer = podOnHost(helperName(node), image, args, { nodeName: node, restartPolicy: 'Never' });
  await client.create(pathTo('Pod', NAMESPACE), installer).catch(ignoring(409));
}

/** How far the installer has come, and what it or its kubelet last said. Undefined if there is none. */
export async function installerState(
  client: KubeClient,
  node: string,
): Promise<{ phase?: string; said?: string } | undefined> {
  const pod = await client.get<V1Pod>(pathTo('Pod', NAMESPACE, helperName(node))).catch(ignoring(404));
  const { terminated, waiting } = pod?.status?.containerStatuses?.[0]?.state ?? {};
  const said = terminated?.message ?? waiting?.message ?? pod?.status?.message;
  return pod && { phase: pod.status?.phase, said: said?.trim() };
}

/** At once: its kubelet may have no API server left to confirm the deletion to. */
export async function deleteInstaller(client: KubeClient, node: string): Promise<void> {
  await client.delete(pathTo('Pod', NAMESPACE, helperName(node)), { gracePeriodSeconds: 0 }).catch(ignoring(404));
}

function podOnHost(name: string, image: string, args: string[], spec: Partial<V1PodSpec>): V1Pod {
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: {
      name,
      namespace: NAMESPACE,
      // Cluster API drains the Node again on every reconcile during the hook.
      labels: { ...OWN_LABELS, 'cluster.x-k8s.io/drain': 'skip' },
    },
    spec: {
      ...spec,
      hostNetwork: true,
      priorityClassName: 'system-node-critical',
      automountServiceAccountToken: false,
      enableServiceLinks: false,
      tolerations: [{ operator: 'Exists' }],
      volumes: [{ name: 'kubernetes', hostPath: { path: '/etc/kubernetes', type: 'Directory' } }],
      containers: [
        {
          name: 'retire',
          image,
          // After a reboot the registry may be out of reach until the API server is back.
          imagePullPolicy: 'IfNotPresent',
          args,
          volumeMounts: [{ name: 'kubernetes', mountPath: MOUNT }],
          resources: { requests: { cpu: '10m', memory: '64Mi' } },
          terminationMessagePolicy: 'FallbackToLogsOnError',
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
