// The lab's one workload cluster, as Cluster API's objects describe it.
import type { Manifest } from '../../api.ts';
import { nodeRegistration } from '../host-files.ts';
import {
  API_PORT,
  COREDNS_TAG,
  GATEWAY,
  KUBEADM_REPOSITORY,
  POD_SUBNET,
  type Release,
  SERVICE_SUBNET,
} from '../layout.ts';

export const NAME = 'prod';
export const NAMESPACE = 'default';
export const REFERENCE = `${NAMESPACE}/${NAME}`;
export const CONTROL_PLANE_LABEL = 'cluster.x-k8s.io/control-plane';
/** A variable of cloud-init, which the provider fills in. */
export const PROVIDER_ID = '{{ ds.meta_data.provider_id }}';

const CORE = 'cluster.x-k8s.io';
const CONTROL_PLANE = `controlplane.${CORE}`;
const BOOTSTRAP = `bootstrap.${CORE}`;
const INFRASTRUCTURE = `infrastructure.${CORE}`;

/** As Api takes them. */
export const KINDS = {
  cluster: `${CORE}/v1beta2/Cluster`,
  machine: `${CORE}/v1beta2/Machine`,
  controlPlane: `${CONTROL_PLANE}/v1beta2/KubeadmControlPlane`,
  labCluster: `${INFRASTRUCTURE}/v1beta2/LabCluster`,
  labMachine: `${INFRASTRUCTURE}/v1beta2/LabMachine`,
};

export interface Machine {
  metadata: {
    name: string;
    creationTimestamp: string;
    deletionTimestamp?: string;
    labels: Record<string, string>;
    annotations?: Record<string, string>;
  };
  spec: { version: Release; bootstrap: { dataSecretName?: string } };
  status?: { nodeRef?: { name: string }; conditions?: { type: string; status: string }[] };
}

export interface ClusterOptions {
  version: Release;
  hosts: number;
  /** The API servers' --shutdown-delay-duration. */
  shutdownDelay?: string;
}

export const INFRASTRUCTURE_DEFINITIONS = ['LabCluster', 'LabMachine', 'LabMachineTemplate'].map((kind): Manifest => {
  const plural = `${kind.toLowerCase()}s`;
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const versions = [{ name: 'v1beta2', served: true, storage: true, schema, subresources: { status: {} } }];
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${INFRASTRUCTURE}`, labels: { [`${CORE}/v1beta2`]: 'v1beta2' } },
    spec: { group: INFRASTRUCTURE, scope: 'Namespaced', names: { kind, plural }, versions },
  };
});

/** A control plane, and one worker that stays on the first version. */
export function clusterObjects({ version, hosts, shutdownDelay }: ClusterOptions): Manifest[] {
  const infrastructureRef = { apiGroup: INFRASTRUCTURE, kind: 'LabMachineTemplate', name: NAME };
  const joining = {
    nodeRegistration: { ...nodeRegistration, kubeletExtraArgs: [{ name: 'provider-id', value: PROVIDER_ID }] },
  };
  const controlPlane = object(CONTROL_PLANE, 'KubeadmControlPlane', {
    replicas: hosts,
    version,
    machineTemplate: { spec: { infrastructureRef } },
    kubeadmConfigSpec: {
      clusterConfiguration: {
        imageRepository: KUBEADM_REPOSITORY,
        apiServer: shutdownDelay && { extraArgs: [{ name: 'shutdown-delay-duration', value: shutdownDelay }] },
        controllerManager: { extraArgs: [{ name: 'allocate-node-cidrs', value: 'false' }] },
        dns: { imageTag: COREDNS_TAG },
      },
      initConfiguration: joining,
      joinConfiguration: joining,
    },
  });
  // conda-forge's CoreDNS is too old for its migration.
  controlPlane.metadata.annotations = { [`${CONTROL_PLANE}/skip-coredns`]: '' };
  const configRef = { apiGroup: BOOTSTRAP, kind: 'KubeadmConfigTemplate', name: NAME };
  return [
    object(INFRASTRUCTURE, 'LabCluster', { lab: true }),
    object(INFRASTRUCTURE, 'LabMachineTemplate', { template: { spec: { lab: true } } }),
    object(BOOTSTRAP, 'KubeadmConfigTemplate', { template: { spec: { joinConfiguration: joining } } }),
    object(CORE, 'Cluster', {
      clusterNetwork: { pods: { cidrBlocks: [POD_SUBNET] }, services: { cidrBlocks: [SERVICE_SUBNET] } },
      controlPlaneEndpoint: { host: GATEWAY, port: API_PORT },
      controlPlaneRef: { apiGroup: CONTROL_PLANE, kind: 'KubeadmControlPlane', name: NAME },
      infrastructureRef: { apiGroup: INFRASTRUCTURE, kind: 'LabCluster', name: NAME },
    }),
    controlPlane,
    object(CORE, 'MachineDeployment', {
      clusterName: NAME,
      replicas: 1,
      selector: { matchLabels: { pool: 'workers' } },
      template: {
        metadata: { labels: { pool: 'workers' } },
        spec: { clusterName: NAME, version, bootstrap: { configRef }, infrastructureRef },
      },
    }),
  ];
}

/** Has a control-plane host replaced soon after its Node has gone silent. */
export const HEALTH_CHECK = object(CORE, 'MachineHealthCheck', {
  clusterName: NAME,
  selector: { matchLabels: { [CONTROL_PLANE_LABEL]: '' } },
  checks: { unhealthyNodeConditions: [{ type: 'Ready', status: 'Unknown', timeoutSeconds: 10 }] },
});

function object(group: string, kind: string, spec: object): Manifest {
  return { apiVersion: `${group}/v1beta2`, kind, metadata: { name: NAME, namespace: NAMESPACE }, spec };
}
