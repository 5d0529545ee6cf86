import * as z from 'zod';
import { isNodeLocal, readAddress, type Reading } from '../../base/address.ts';
import { compare } from '../../base/text.ts';
import { joinHostPort } from '../../base/urls.ts';
import { isKind } from '../../kube/kinds.ts';
import type { ConfigMap, DaemonSet } from '../../kube/objects/configuration.ts';
import type { Container } from '../../kube/objects/containers.ts';
import { certificatesIn, findEndpoint, findServer, type Found } from '../../kube/objects/documents.ts';
import { type KubeObject, kubeObject, stringMap } from '../../kube/objects/fields.ts';

export const HOST_VARIABLE = 'KUBERNETES_SERVICE_HOST';
export const PORT_VARIABLE = 'KUBERNETES_SERVICE_PORT';
const CALICO_ENDPOINT = 'kubernetes-services-endpoint';
export const KUBECONFIG_SUFFIX = '-kubeconfig';

/** The ConfigMaps that hold the address. */
export const ADDRESS_CONFIG_MAPS = [
  { role: 'kube-proxy', namespace: 'kube-system', name: 'kube-proxy' },
  { role: 'calico', namespace: 'kube-system', name: CALICO_ENDPOINT },
  { role: 'calico', namespace: 'tigera-operator', name: CALICO_ENDPOINT },
  { role: 'kubeadm-config', namespace: 'kube-system', name: 'kubeadm-config' },
  { role: 'cluster-info', namespace: 'kube-public', name: 'cluster-info' },
] as const;

export type Role = (typeof ADDRESS_CONFIG_MAPS)[number]['role'] | 'cilium' | 'secret' | 'cluster' | 'control-plane';

/** An object that keeps a copy of the API's address. */
export type AddressCopy = Reading & {
  role: Role;
  object: KubeObject;
  /** The key, variable or field that holds it. */
  field: string;
  /** It goes through a proxy on each node, or one that its kubeconfig names: a probe from here says nothing. */
  indirect?: boolean;
  /** The PEM certificates that it trusts, if it carries them. */
  authority?: string;
};

/** kubeadm's and Cluster API's default. */
const BIND_PORT = 6443;

function isCilium({ metadata }: KubeObject): boolean {
  return metadata.name === 'cilium';
}

/** The copy that this parsed object is, if it is one. */
export function copyIn(object: KubeObject): AddressCopy | undefined {
  if (isKind(object, 'ConfigMap')) return inConfigMap(object);
  if (isKind(object, 'DaemonSet')) return inDaemonSet(object);
  if (isKind(object, 'Cluster')) {
    const { host, port } = object.spec.controlPlaneEndpoint;
    const reading = host && readAddress(joinHostPort(host, port || BIND_PORT));
    return reading ? copyOf('cluster', object, 'spec.controlPlaneEndpoint', reading) : undefined;
  }
  if (isKind(object, 'KubeadmControlPlane')) {
    const endpoint = object.spec.kubeadmConfigSpec.clusterConfiguration.controlPlaneEndpoint;
    if (endpoint) return copyOf('control-plane', object, 'controlPlaneEndpoint', readAddress(endpoint, BIND_PORT));
  }
  return undefined;
}

const secret = kubeObject.extend({ kind: z.literal('Secret'), data: stringMap((key) => key === 'value') });

/** Cluster API's `NAME-kubeconfig`, from the whole Secret. The copy keeps none of its data but the address and CA. */
export function copyInSecret(raw: unknown): AddressCopy | undefined {
  const parsed = secret.safeParse(raw).data;
  if (!parsed?.metadata.name.endsWith(KUBECONFIG_SUFFIX)) return undefined;
  const { data, ...object } = parsed;
  if (data.value === undefined) return undefined;
  return inDocument('secret', object, 'value', findServer(Buffer.from(data.value, 'base64').toString()));
}

/** The address that a container is given outright, in place of the `kubernetes` Service's. */
export function addressInEnvironment(containers: readonly Container[]): Reading | undefined {
  return containers
    .map(({ env }) => addressInVariables((name) => env.findLast((variable) => variable.name === name)?.value))
    .find(Boolean);
}

export function addressInVariables(valueOf: (name: string) => string | undefined): Reading | undefined {
  const host = valueOf(HOST_VARIABLE);
  // The kubelet expands `$(NAME)`, to something that differs from node to node.
  return host && !host.includes('$(') ? readAddress(joinHostPort(host, valueOf(PORT_VARIABLE) || 443)) : undefined;
}

function inConfigMap(object: ConfigMap): AddressCopy | undefined {
  const { metadata, data } = object;
  const role = ADDRESS_CONFIG_MAPS.find(
    (one) => one.name === metadata.name && one.namespace === metadata.namespace,
  )?.role;
  if (role === undefined) return undefined;
  if (role === 'calico') {
    const reading = addressInVariables((name) => data[name]);
    return reading && copyOf(role, object, HOST_VARIABLE, reading);
  }
  if (role === 'kubeadm-config') {
    const source = data.ClusterConfiguration;
    return source === undefined ? undefined : inDocument(role, object, 'ClusterConfiguration', findEndpoint(source));
  }
  // kubeadm calls kube-proxy's `kubeconfig.conf`; EKS calls it `kubeconfig`.
  const key = ['kubeconfig.conf', 'kubeconfig'].find((name) => name in data);
  return key === undefined ? undefined : inDocument(role, object, key, findServer(data[key] ?? ''));
}

function inDaemonSet(object: DaemonSet): AddressCopy | undefined {
  const { containers, initContainers } = object.spec.template.spec;
  const reading = isCilium(object) && addressInEnvironment([...containers, ...initContainers]);
  return reading ? copyOf('cilium', object, HOST_VARIABLE, reading) : undefined;
}

function inDocument(role: Role, object: KubeObject, field: string, found: Found): AddressCopy | undefined {
  if ('problem' in found) return copyOf(role, object, field, found);
  if (!found.value) return undefined;
  const reading = readAddress(found.value, role === 'kubeadm-config' ? BIND_PORT : undefined, found.serverName);
  return {
    ...copyOf(role, object, field, reading),
    ...(found.proxied && { indirect: true }),
    authority: found.authority && certificatesIn(found.authority),
  };
}

function copyOf(role: Role, object: KubeObject, field: string, reading: Reading): AddressCopy {
  return { ...reading, role, object, field, indirect: reading.address && isNodeLocal(reading.address.url) };
}

/** The field manager that last wrote the address, and when, to the second. */
export function lastWriteOf({ object, field }: AddressCopy): { manager?: string; time?: string } | undefined {
  if (!isKind(object, 'ConfigMap') && !isKind(object, 'DaemonSet')) return undefined;
  return object.metadata.managedFields
    .filter(({ fieldsV1 }) => fieldsV1['f:spec'] ?? fieldsV1['f:data']?.[`f:${field}`])
    .sort((a, b) => compare(a.time ?? '', b.time ?? ''))
    .at(-1);
}
