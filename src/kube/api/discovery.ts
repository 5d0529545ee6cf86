import { causeOf } from '../../base/errors.ts';
import { apiKindOf, apiVersionOf, isNamespaced, KIND_NAMES, KINDS } from '../kinds.ts';
import { kindNamed } from '../target.ts';
import type { KubeClient } from './client.ts';
import { hasStatus } from './errors.ts';

export interface Resource {
  apiVersion: string;
  kind: string;
  plural: string;
  namespaced: boolean;
}

interface ResourceList {
  resources: { name: string; kind: string; namespaced: boolean; shortNames?: string[] }[] | null;
}

interface GroupList {
  groups: { name: string; preferredVersion: { groupVersion: string } }[];
}

/**
 * What kubectl could take `word` for, most likely first. The kinds that rules read need no discovery, which hangs on
 * the very APIServices that an operator may be trying to repair.
 */
export async function resourcesNamed(client: KubeClient, word: string): Promise<Resource[]> {
  const known = KIND_NAMES.filter((kind) => kindNamed(word, [kind])).flatMap((kind) =>
    KINDS[kind].versions.map((version) => ({
      apiVersion: apiVersionOf(kind, version),
      kind: apiKindOf(kind),
      plural: KINDS[kind].plural,
      namespaced: isNamespaced(kind),
    })),
  );
  return known.length > 0 ? known : discover(client, word);
}

async function discover(client: KubeClient, word: string): Promise<Resource[]> {
  const [name = '', ...groupParts] = word.toLowerCase().split('.');
  const group = groupParts.join('.');
  const unread: string[] = [];
  const search = async (apiVersion: string): Promise<Resource[]> => {
    try {
      return await resourcesIn(client, apiVersion, name);
    } catch (error) {
      if (hasStatus(error, 403, 503)) unread.push(`${apiVersion}: ${causeOf(error)}`);
      else if (!hasStatus(error, 404)) throw error;
      return [];
    }
  };
  const core = group ? [] : await search('v1');
  if (core.length > 0) return core;

  const { groups } = await client.get<GroupList>('/apis');
  const candidates = groups.filter((one) => !group || one.name === group);
  const found = (await Promise.all(candidates.map((one) => search(one.preferredVersion.groupVersion)))).flat();
  if (found.length === 0 && unread.length > 0) {
    throw new Error(`found no kind "${word}", but could not read those of ${unread.sort()[0]}`);
  }
  return found;
}

async function resourcesIn(client: KubeClient, apiVersion: string, name: string): Promise<Resource[]> {
  const { resources } = await client.get<ResourceList>(apiVersion === 'v1' ? '/api/v1' : `/apis/${apiVersion}`);
  const found: Resource[] = [];
  for (const { name: plural, kind, namespaced, shortNames = [] } of resources ?? []) {
    const isSubresource = plural.includes('/');
    const names = [plural, kind.toLowerCase(), ...shortNames];
    if (!isSubresource && names.includes(name)) found.push({ apiVersion, kind, plural, namespaced });
  }
  return found;
}
