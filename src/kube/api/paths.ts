import { apiVersionOf, type Kind, KINDS } from '../kinds.ts';
import type { KubeObject } from '../objects/fields.ts';

/** The path of a collection or, with a name, of an object. */
export function apiPath(apiVersion: string, plural: string, namespace?: string, name?: string): string {
  const segments = [...(namespace ? ['namespaces', namespace] : []), plural, ...(name === undefined ? [] : [name])];
  // A name from a review or the command line must not climb to another path.
  if (segments.some((segment) => /^\.{0,2}$/.test(segment))) throw new Error(`no object is named "${name ?? ''}"`);
  return `${apiVersion.includes('/') ? '/apis' : '/api'}/${apiVersion}/${segments.map(encodeURIComponent).join('/')}`;
}

/** At the kind's preferred version. For a custom kind's object use `pathOf`, which knows the version served. */
export function pathTo(kind: Kind, namespace?: string, name?: string): string {
  return apiPath(apiVersionOf(kind), KINDS[kind].plural, namespace, name);
}

export function pathOf(kind: Kind, { apiVersion, metadata }: KubeObject): string {
  return apiPath(apiVersion, KINDS[kind].plural, metadata.namespace, metadata.name);
}
