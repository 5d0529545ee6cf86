import { apiKindOf, apiVersionOf, isNamespaced, KIND_NAMES, KINDS } from '../kinds.ts';
import { kindNamed } from '../target.ts';
import type { KubeClient } from './client.ts';
import { ignoring } from './errors.ts';

export interface Resource {
  apiVersion: string;
  kind: string;
  plural: string;
  namespaced: boolean;
}

interface ResourceList {
  resources: { name: string; kind: string; namespaced: boolean; shortNames?: string[] }[];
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
  if (known.length > 0) return known;

  const [name = '', ...groupParts] = word.toLowerCase().split('.');
  const group = groupParts.join('.');
  const search = async (apiVersion: string): Promise<Resource[]> => {
    const path = `${apiVersion === 'v1' ? '/api' : '/apis'}/${apiVersion}`;
    const served = await client.get<ResourceList>(path).catch(ignoring(403, 404, 503));
    return (served?.resources ?? [])
      .filter(
        (one) =>
          !one.name.includes('/') && [one.name, one.kind.toLowerCase(), ...(one.shortNames ?? [])].includes(name),
      )
      .map(({ kind, name: plural, namespaced }) => ({ apiVersion, kind, plural, namespaced }));
  };
  const core = group ? [] : await search('v1');
  if (core.length > 0) return core;
  const { groups } = await client.get<{ groups: { name: string; preferredVersion: { groupVersion: string } }[] }>(
    '/apis',
  );
  const candidates = groups.filter((one) => !group || one.name === group);
  return (await Promise.all(candidates.map((one) => search(one.preferredVersion.groupVersion)))).flat();
}
