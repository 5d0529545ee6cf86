import { InputError } from '../../base/errors.ts';
import { didYouMean } from '../../base/suggest.ts';
import { KIND_NAMES } from '../kinds.ts';
import { nameOf } from '../objects/fields.ts';
import type { KubeClient } from './client.ts';
import { resourcesNamed } from './discovery.ts';
import { ignoring } from './errors.ts';
import { apiPath } from './paths.ts';

/** Annotates an object of the kind that kubectl would take `word` for, and resolves with its name. */
export async function annotateNamed(
  client: KubeClient,
  word: string,
  namespace: string,
  name: string,
  annotations: Record<string, string | null>,
): Promise<string> {
  const resources = await resourcesNamed(client, word);
  if (resources.length === 0) {
    const words = KIND_NAMES.map((kind) => kind.toLowerCase());
    throw new InputError(`the cluster has no kind "${word}".${didYouMean(word, words)}`);
  }
  const others: string[] = [];
  let object = '';
  for (const { apiVersion, kind, plural, namespaced } of resources) {
    const within = namespaced ? namespace : '';
    object = nameOf({ kind, metadata: { namespace: within, name } });
    const path = apiPath(apiVersion, plural, within, name);
    if (await client.patch(path, 'merge', { metadata: { annotations } }).catch(ignoring(404))) return object;
    // A hint is not worth reading every Secret for.
    if (kind === 'Secret') continue;
    const siblings = await client
      .get<{ items: { metadata: { name: string } }[] }>(apiPath(apiVersion, plural, within), { query: { limit: 500 } })
      .catch(ignoring(403, 404));
    others.push(...(siblings?.items ?? []).map(({ metadata }) => metadata.name));
  }
  throw new InputError(`${object} not found.${didYouMean(name, others, object.slice(0, -name.length))}`);
}
