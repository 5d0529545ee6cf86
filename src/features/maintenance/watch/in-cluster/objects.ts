// The probe in the cluster: a DaemonSet, which a drain passes over and which returns with its Node, owned by a Job.
import type { V1DaemonSet, V1Job, V1LocalObjectReference, V1PodTemplateSpec } from '@kubernetes/client-node';
import { compare } from '../../../../base/text.ts';
import { OWN_LABELS } from '../../../../kube/marks.ts';
import { isTrue } from '../../../../kube/objects/fields.ts';
import type { Node } from '../../../../kube/objects/hosts.ts';
import { COMPONENT } from '../../../../topology/guard-pods.ts';
import { isControlPlaneNode } from '../../../../topology/roles.ts';
import { PROBE_PROGRAM } from '../pod-programs.ts';
import type { ProbeTask } from './program.ts';

export const CONTAINER = 'probe';
export const INSTANCE = 'app.kubernetes.io/instance';
/** How long the probe outlives a command that was killed, or that cannot reach the API. */
export const OUTLIVES_SECONDS = 300;
const MOST_NODES = 3;

export interface ProbeSpec {
  name: string;
  nodes: string[];
  image: string;
  imagePullSecrets?: V1LocalObjectReference[];
  task: ProbeTask;
}

/** Nodes that are unlikely to be down together: a control-plane host never shares a wave with a worker. */
export function nodesToProbeFrom(nodes: readonly Node[]): string[] {
  const usable = nodes
    .filter(({ status }) => isTrue(status.conditions, 'Ready'))
    .filter(({ metadata }) => metadata.labels['kubernetes.io/os'] !== 'windows')
    .sort((a, b) => compare(a.metadata.name, b.metadata.name));
  const workers = usable.filter((node) => !isControlPlaneNode(node));
  const preferred = [usable.find(isControlPlaneNode), workers[0], workers.at(-1), ...usable];
  const names = preferred.filter((node) => node !== undefined).map(({ metadata }) => metadata.name);
  return [...new Set(names)].slice(0, MOST_NODES);
}

/** A timer, which runs no pod. Unless its deadline is put off, Kubernetes deletes it, and with it what it owns. */
export function timerJob(probe: ProbeSpec): V1Job {
  const { spec } = templateOf(probe);
  return {
    apiVersion: 'batch/v1',
    kind: 'Job',
    metadata: { name: probe.name, labels: labelsOf(probe) },
    spec: {
      parallelism: 0,
      completions: 1,
      activeDeadlineSeconds: OUTLIVES_SECONDS,
      ttlSecondsAfterFinished: 0,
      template: { spec: spec && { ...spec, restartPolicy: 'Never' } },
    },
  };
}

export function daemonSet(probe: ProbeSpec, jobUid: string): V1DaemonSet {
  const { name } = probe;
  const ownerReferences = [{ apiVersion: 'batch/v1', kind: 'Job', name, uid: jobUid }];
  return {
    apiVersion: 'apps/v1',
    kind: 'DaemonSet',
    metadata: { name, labels: labelsOf(probe), ownerReferences },
    spec: { selector: { matchLabels: { [INSTANCE]: name } }, template: templateOf(probe) },
  };
}

function labelsOf({ name }: ProbeSpec): Record<string, string> {
  return { ...OWN_LABELS, [COMPONENT]: 'probe', [INSTANCE]: name };
}

function templateOf(probe: ProbeSpec): V1PodTemplateSpec {
  const { nodes, image, imagePullSecrets, task } = probe;
  const nodeSelectorTerms = nodes.map((node) => ({
    matchFields: [{ key: 'metadata.name', operator: 'In', values: [node] }],
  }));
  return {
    // A mesh's sidecar would accept every connection itself.
    metadata: {
      labels: { ...labelsOf(probe), 'sidecar.istio.io/inject': 'false', 'istio.io/dataplane-mode': 'none' },
      annotations: { 'linkerd.io/inject': 'disabled' },
    },
    spec: {
      affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } },
      tolerations: [{ operator: 'Exists' }],
      imagePullSecrets,
      terminationGracePeriodSeconds: 0,
      automountServiceAccountToken: false,
      enableServiceLinks: false,
      securityContext: { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } },
      containers: [
        {
          name: CONTAINER,
          image,
          imagePullPolicy: 'IfNotPresent',
          args: [PROBE_PROGRAM, JSON.stringify(task)],
          resources: { requests: { cpu: '10m', memory: '48Mi' }, limits: { cpu: '500m', memory: '192Mi' } },
          terminationMessagePolicy: 'FallbackToLogsOnError',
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
