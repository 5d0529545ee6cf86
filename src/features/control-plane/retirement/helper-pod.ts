import type { V1Pod, V1PodSpec } from '@kubernetes/client-node';
import type { KubeClient } from '../../../kube/api/client.ts';
import { ignoring } from '../../../kube/api/errors.ts';
import { pathTo } from '../../../kube/api/paths.ts';
import { GUARD_NAME, nameAfter, OWN_LABELS } from '../../../kube/marks.ts';

/** It allows a hostPath wherever static pods run. */
const NAMESPACE = 'kube-system';
const MOUNT = '/host/kubernetes';
/** The host's own, whatever a container runtime shows under /proc. */
export const BOOT_ID_FILE = '/host/boot_id';
/** The API shows it with its Node's name appended. */
export const HELPER_POD = `${GUARD_NAME}-retired`;

export interface HelperTask {
  node: string;
  /** The other API servers' own URLs. */
  peers: string[];
  /** The client URL of the member on that host, and of those that may lead in its place, best first. */
  member?: string;
  heirs: string[];
  /** The cluster's address. */
  address?: string;
  /** In place of stopping the API server, give it these members. */
  borrow?: string;
  /** Start the API server again with these flags, and keep them if it becomes ready at `server`. */
  trial?: { flags: Record<string, string>; server: string };
}

export interface PodState {
  phase?: string;
  /** Why its container has not started. */
  reason?: string;
  hasEnded: boolean;
  /** An earlier release's helper has the same name. Deleting it would start the API server again. */
  isEarlierHelper: boolean;
  /** What it or its kubelet last said. */
  said?: string;
}

function installerName(node: string): string {
  return nameAfter(`${GUARD_NAME}-retire-`, node);
}

/** Creates a pod that gives the host its static helper, and ends. */
export async function createInstaller(client: KubeClient, task: HelperTask, image: string): Promise<void> {
  const { node, peers, heirs, member, address, borrow, trial } = task;
  const flags = [`--root=${MOUNT}`, `--node=${node}`];
  for (const peer of peers) flags.push(`--peer=${peer}`);
  for (const heir of heirs) flags.push(`--heir=${heir}`);
  if (member) flags.push(`--member=${member}`);
  if (address) flags.push(`--address=${address}`);
  if (borrow) flags.push(`--borrow=${borrow}`);
  if (trial) flags.push(`--server=${trial.server}`);
  for (const [name, value] of Object.entries(trial?.flags ?? {})) flags.push(`--flag=${name}=${value}`);
  const helper = podOnHost(HELPER_POD, image, ['keep-retired', ...flags], { restartPolicy: 'Always' });
  const args = ['install-helper', MOUNT, JSON.stringify(helper)];
  const installer = podOnHost(installerName(node), image, args, { nodeName: node, restartPolicy: 'Never' });
  await client.create(pathTo('Pod', NAMESPACE), installer).catch(ignoring(409));
}

/** Starts as the helper would, changes nothing, and ends. */
export function trialPod(node: string, image: string): V1Pod {
  const name = nameAfter(`${GUARD_NAME}-trial-`, node);
  return podOnHost(name, image, ['try-helper', MOUNT, node], { nodeName: node, restartPolicy: 'Never' });
}

export function installerState(client: KubeClient, node: string): Promise<PodState | undefined> {
  return podState(client, NAMESPACE, installerName(node));
}

/** By its mirror pod, so this says nothing while its kubelet has no API server. */
export async function isHelperOn(client: KubeClient, node: string): Promise<boolean> {
  return (await podState(client, NAMESPACE, `${HELPER_POD}-${node}`)) !== undefined;
}

export async function podState(client: KubeClient, namespace: string, name: string): Promise<PodState | undefined> {
  const pod = await client.get<V1Pod>(pathTo('Pod', namespace, name)).catch(ignoring(404));
  if (!pod) return undefined;
  const { phase, message, containerStatuses } = pod.status ?? {};
  const { terminated, waiting } = containerStatuses?.[0]?.state ?? {};
  const said = terminated?.message ?? waiting?.message ?? message;
  const isEarlierHelper = pod.spec?.restartPolicy === 'OnFailure';
  const hasEnded = phase === 'Succeeded' || phase === 'Failed';
  return { phase, reason: waiting?.reason, hasEnded, isEarlierHelper, said: said?.trim() };
}

/** At once: its kubelet may have no API server left to confirm the deletion to. */
export async function deleteInstaller(client: KubeClient, node: string): Promise<void> {
  await client.delete(pathTo('Pod', NAMESPACE, installerName(node)), { gracePeriodSeconds: 0 }).catch(ignoring(404));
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
      volumes: [
        { name: 'kubernetes', hostPath: { path: '/etc/kubernetes', type: 'Directory' } },
        { name: 'boot-id', hostPath: { path: '/proc/sys/kernel/random/boot_id', type: 'File' } },
      ],
      containers: [
        {
          name: 'retire',
          image,
          // After a reboot the registry may be out of reach until the API server is back.
          imagePullPolicy: 'IfNotPresent',
          args,
          volumeMounts: [
            { name: 'kubernetes', mountPath: MOUNT },
            { name: 'boot-id', mountPath: BOOT_ID_FILE, readOnly: true },
          ],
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
