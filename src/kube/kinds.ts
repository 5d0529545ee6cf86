import type * as z from 'zod';
import { parse } from '../base/parse.ts';
import * as configuration from './objects/configuration.ts';
import { type KubeObject, kubeObject } from './objects/fields.ts';
import * as hosts from './objects/hosts.ts';
import * as networking from './objects/networking.ts';
import { customPolicy } from './objects/policies.ts';
import * as workloads from './objects/workloads.ts';

export interface KindInfo<T = KubeObject> {
  group: string;
  plural: string;
  schema: z.ZodType<T>;
  /** The preferred one first. */
  versions: readonly string[];
  /** Served only where its CustomResourceDefinition is installed. */
  custom?: true;
  /** Its name in the API, where two groups share one. */
  apiKind?: string;
}

function builtIn<T>(group: string, plural: string, schema: z.ZodType<T>): KindInfo<T> {
  return { group, plural, schema, versions: ['v1'] };
}

function custom<T>(group: string, plural: string, schema: z.ZodType<T>, ...versions: string[]): KindInfo<T> {
  return { group, plural, schema, versions, custom: true };
}

function policy(
  group: string,
  plural: string,
  version: string,
  apiKind?: string,
): KindInfo<z.output<typeof customPolicy>> {
  return { ...custom(group, plural, customPolicy, version), apiKind };
}

const ADMIN_POLICIES = 'policy.networking.k8s.io';
const ADMISSION = 'admissionregistration.k8s.io';
const CAPI = 'cluster.x-k8s.io';
const CAPI_VERSIONS = ['v1beta2', 'v1beta1'];

/** Every kind that a rule may read. Secrets are not among them, so no view and no dump can hold one. */
export const KINDS = {
  Namespace: builtIn('', 'namespaces', kubeObject),
  Node: builtIn('', 'nodes', hosts.node),
  Pod: builtIn('', 'pods', workloads.pod),
  Service: builtIn('', 'services', networking.service),
  Endpoints: builtIn('', 'endpoints', networking.endpoints),
  ConfigMap: builtIn('', 'configmaps', configuration.configMap),
  PersistentVolumeClaim: builtIn('', 'persistentvolumeclaims', workloads.volumeClaim),
  PersistentVolume: builtIn('', 'persistentvolumes', workloads.persistentVolume),
  EndpointSlice: builtIn('discovery.k8s.io', 'endpointslices', networking.endpointSlice),
  NetworkPolicy: builtIn('networking.k8s.io', 'networkpolicies', networking.networkPolicy),
  Ingress: builtIn('networking.k8s.io', 'ingresses', networking.ingress),
  StatefulSet: builtIn('apps', 'statefulsets', workloads.statefulSet),
  ReplicaSet: builtIn('apps', 'replicasets', workloads.replicaSet),
  Deployment: builtIn('apps', 'deployments', workloads.deployment),
  DaemonSet: builtIn('apps', 'daemonsets', configuration.daemonSet),
  PodDisruptionBudget: builtIn('policy', 'poddisruptionbudgets', workloads.disruptionBudget),
  Lease: builtIn('coordination.k8s.io', 'leases', hosts.lease),
  APIService: builtIn('apiregistration.k8s.io', 'apiservices', networking.apiService),
  ValidatingWebhookConfiguration: builtIn(
    ADMISSION,
    'validatingwebhookconfigurations',
    networking.webhookConfiguration,
  ),
  MutatingWebhookConfiguration: builtIn(ADMISSION, 'mutatingwebhookconfigurations', networking.webhookConfiguration),
  CustomResourceDefinition: builtIn(
    'apiextensions.k8s.io',
    'customresourcedefinitions',
    networking.customResourceDefinition,
  ),
  Cluster: custom(CAPI, 'clusters', hosts.cluster, ...CAPI_VERSIONS),
  ClusterClass: custom(CAPI, 'clusterclasses', hosts.clusterClass, ...CAPI_VERSIONS),
  Machine: custom(CAPI, 'machines', hosts.machine, ...CAPI_VERSIONS),
  KubeadmControlPlane: custom(
    `controlplane.${CAPI}`,
    'kubeadmcontrolplanes',
    hosts.kubeadmControlPlane,
    ...CAPI_VERSIONS,
  ),
  OpenShiftMachine: {
    ...custom('machine.openshift.io', 'machines', hosts.machineApiMachine, 'v1beta1'),
    apiKind: 'Machine',
  },
  ClusterOperator: custom('config.openshift.io', 'clusteroperators', configuration.conditioned, 'v1'),
  ClusterVersion: custom('config.openshift.io', 'clusterversions', kubeObject, 'v1'),
  HTTPRoute: custom('gateway.networking.k8s.io', 'httproutes', networking.httpRoute, 'v1', 'v1beta1'),
  CiliumNetworkPolicy: policy('cilium.io', 'ciliumnetworkpolicies', 'v2'),
  CiliumClusterwideNetworkPolicy: policy('cilium.io', 'ciliumclusterwidenetworkpolicies', 'v2'),
  CalicoNetworkPolicy: policy('crd.projectcalico.org', 'networkpolicies', 'v1', 'NetworkPolicy'),
  CalicoGlobalNetworkPolicy: policy('crd.projectcalico.org', 'globalnetworkpolicies', 'v1', 'GlobalNetworkPolicy'),
  CalicoV3NetworkPolicy: policy('projectcalico.org', 'networkpolicies', 'v3', 'NetworkPolicy'),
  CalicoV3GlobalNetworkPolicy: policy('projectcalico.org', 'globalnetworkpolicies', 'v3', 'GlobalNetworkPolicy'),
  AdminNetworkPolicy: policy(ADMIN_POLICIES, 'adminnetworkpolicies', 'v1alpha1'),
  BaselineAdminNetworkPolicy: policy(ADMIN_POLICIES, 'baselineadminnetworkpolicies', 'v1alpha1'),
  ClusterNetworkPolicy: policy(ADMIN_POLICIES, 'clusternetworkpolicies', 'v1alpha2'),
} as const;

export type Kind = keyof typeof KINDS;
export type ObjectOf<K extends Kind> = z.output<(typeof KINDS)[K]['schema']>;

export const KIND_NAMES = Object.keys(KINDS) as Kind[];

export type MachineKind = Extract<Kind, `${string}Machine`>;
export const MACHINE_KINDS = KIND_NAMES.filter((kind): kind is MachineKind => apiKindOf(kind) === 'Machine');

const CLUSTER_SCOPED: readonly Kind[] = [
  'Namespace',
  'Node',
  'PersistentVolume',
  'APIService',
  'ValidatingWebhookConfiguration',
  'MutatingWebhookConfiguration',
  'CustomResourceDefinition',
  'ClusterOperator',
  'ClusterVersion',
  'CiliumClusterwideNetworkPolicy',
  'CalicoGlobalNetworkPolicy',
  'CalicoV3GlobalNetworkPolicy',
  'AdminNetworkPolicy',
  'BaselineAdminNetworkPolicy',
  'ClusterNetworkPolicy',
];

export function isNamespaced(kind: Kind): boolean {
  return !CLUSTER_SCOPED.includes(kind);
}

export function apiKindOf(kind: Kind): string {
  return KINDS[kind].apiKind ?? kind;
}

function groupOf(apiVersion: string): string {
  return apiVersion.slice(0, Math.max(0, apiVersion.indexOf('/')));
}

const BY_API_NAME = new Map(KIND_NAMES.map((kind) => [`${KINDS[kind].group}/${apiKindOf(kind)}`, kind]));

export function kindOf(object: { apiVersion: string; kind: string }): Kind | undefined {
  return BY_API_NAME.get(`${groupOf(object.apiVersion)}/${object.kind}`);
}

/** Narrows an object that came through `parseObject`. */
export function isKind<K extends Kind>(object: KubeObject, kind: K): object is ObjectOf<K> {
  return kindOf(object) === kind;
}

export function isMachine(object: KubeObject): object is ObjectOf<MachineKind> {
  return MACHINE_KINDS.some((kind) => isKind(object, kind));
}

export function apiVersionOf(kind: Kind, version = KINDS[kind].versions[0] ?? 'v1'): string {
  const { group } = KINDS[kind];
  return group ? `${group}/${version}` : version;
}

/** `pods`, or `machines.cluster.x-k8s.io`: a kind as kubectl, RBAC errors and CRDs name it. */
export function resourceOf(kind: Kind): string {
  const { group, plural } = KINDS[kind];
  return group ? `${plural}.${group}` : plural;
}

/** Keeps the fields that rules read. The items of a typed list carry no type, so `apiVersion` supplies it. */
export function parseObject<K extends Kind>(kind: K, raw: unknown, apiVersion = apiVersionOf(kind)): ObjectOf<K> {
  const typed = { apiVersion, kind: apiKindOf(kind), ...(raw as object) };
  return parse<KubeObject>(KINDS[kind].schema, typed, apiKindOf(kind)) as ObjectOf<K>;
}

export function parseMetadata(kind: Kind, raw: unknown, apiVersion: string): KubeObject {
  const { metadata } = raw as { metadata?: unknown };
  return parse(kubeObject, { apiVersion, kind: apiKindOf(kind), metadata }, apiKindOf(kind));
}
