// The JSON patch that points a copy at another address. It is made from the whole object: what a view holds is redacted.
import { hostnameOf, joinHostPort, portOf } from '../../../base/urls.ts';
import type { Mutation } from '../../../engine/feature.ts';
import { findEndpoint, findServer } from '../../../kube/objects/documents.ts';
import { type AddressCopy, addressInVariables, HOST_VARIABLE, PORT_VARIABLE } from '../copies.ts';
import { REPAIR_RECORD, type RepairRecord } from '../repair-record.ts';
import { splice } from '../../../kube/objects/splice.ts';

export type Patch = Mutation['patch'];

interface Container {
  name: string;
  env?: { name: string; value?: string }[];
}

/** A ConfigMap, Secret or DaemonSet as the API server sends it. */
export interface WholeObject {
  metadata: { resourceVersion: string; annotations?: Record<string, string> };
  data?: Record<string, string>;
  spec?: { template: { spec: { containers?: Container[]; initContainers?: Container[] } } };
}

/** One changed value, for a diff. The text around it may hold credentials, so it is not here. */
export interface Difference {
  where: string;
  key: string;
  before?: string;
  after: string;
}

export interface Edit {
  patch: Patch;
  differences: Difference[];
  /** The address as it was spelled. */
  previous: string;
}

/** `spelling` is an earlier edit's `previous`, to put back. Throws if the address cannot be changed alone. */
export function editOf(whole: WholeObject, copy: AddressCopy, url: string, spelling?: string): Edit {
  const takesUrl = !['kubeadm-config', 'cilium', 'calico'].includes(copy.role);
  if (!takesUrl && new URL(url).pathname !== '/') throw new Error(`${copy.field} cannot hold the path in ${url}`);
  if (copy.role === 'cilium') return editEnvironment(whole, copy, url);
  if (copy.role === 'calico') return editVariables(whole, url);
  return editDocument(whole, copy, spelling ?? (takesUrl ? url : joinHostPort(hostnameOf(url), portOf(url))));
}

function editDocument({ data = {} }: WholeObject, { role, field, address }: AddressCopy, value: string): Edit {
  const encoding = role === 'secret' ? 'base64' : 'utf8';
  const source = Buffer.from(data[field] ?? '', encoding).toString();
  const entry = (role === 'kubeadm-config' ? findEndpoint : findServer)(source);
  if ('problem' in entry) throw new Error(`${field} cannot be read: ${entry.problem}`);
  const edited = splice(source, entry, value);
  if (edited === undefined) throw new Error(`the address in ${field} cannot be changed without changing more`);
  // A URL may carry a user and password.
  const previous = (entry.value?.includes('@') ? address?.url : entry.value) ?? '';
  return {
    patch: [{ op: 'replace', path: `/data/${field}`, value: Buffer.from(edited).toString(encoding) }],
    differences: [{ where: field, key: String(entry.path.at(-1)), before: previous, after: value }],
    previous,
  };
}

/** The variables that must change. An unset port is 443. */
function variablesFor(url: string, valueOf: (name: string) => string | undefined): [name: string, value: string][] {
  const wanted: [string, string][] = [
    [HOST_VARIABLE, hostnameOf(url)],
    [PORT_VARIABLE, String(portOf(url))],
  ];
  return wanted.filter(([name, value]) => (valueOf(name) || '443') !== value);
}

function editVariables({ data = {} }: WholeObject, url: string): Edit {
  const changed = variablesFor(url, (name) => data[name]);
  return {
    patch: changed.map(([key, value]) => ({ op: 'add', path: `/data/${key}`, value })),
    differences: changed.map(([key, after]) => ({ where: 'data', key, before: data[key], after })),
    previous: joinHostPort(data[HOST_VARIABLE] ?? '', data[PORT_VARIABLE] || 443),
  };
}

/** Cilium repeats the address in each container that talks to the API. */
function editEnvironment({ spec }: WholeObject, { address }: AddressCopy, url: string): Edit {
  const edit: Edit = { patch: [], differences: [], previous: address?.url ?? '' };
  for (const group of ['containers', 'initContainers'] as const) {
    for (const [position, { name, env = [] }] of (spec?.template.spec[group] ?? []).entries()) {
      const indexOf = (key: string): number => env.findLastIndex((variable) => variable.name === key);
      const valueOf = (key: string): string | undefined => env[indexOf(key)]?.value;
      if (addressInVariables(valueOf)?.address?.url !== address?.url) continue;
      for (const [key, value] of variablesFor(url, valueOf)) {
        const path = `/spec/template/spec/${group}/${position}/env/${indexOf(key) < 0 ? '-' : indexOf(key)}`;
        edit.patch.push({ op: indexOf(key) < 0 ? 'add' : 'replace', path, value: { name: key, value } });
        edit.differences.push({ where: `container ${name}`, key, before: valueOf(key), after: value });
      }
    }
  }
  return edit;
}

export function recordPatch({ metadata }: WholeObject, record: RepairRecord): Patch {
  const value = JSON.stringify(record);
  return metadata.annotations
    ? [{ op: 'add', path: `/metadata/annotations/${REPAIR_RECORD.replace('/', '~1')}`, value }]
    : [{ op: 'add', path: '/metadata/annotations', value: { [REPAIR_RECORD]: value } }];
}
