import { apiVersionOf, KINDS, parseMetadata, parseObject } from '../kinds.ts';
import type { KubeObject } from '../objects/fields.ts';
import type { Query } from '../query.ts';
import type { KubeClient } from './client.ts';
import { hasStatus } from './errors.ts';
import { apiPath } from './paths.ts';

export interface Listing {
  objects: KubeObject[];
  apiVersion: string;
  resourceVersion: string;
}

interface Page {
  items?: unknown[] | null;
  metadata: { resourceVersion: string; continue?: string };
}

export function selectorsOf({ labelSelector, fieldSelector, name }: Query): {
  labelSelector?: string;
  fieldSelector?: string;
} {
  return { labelSelector, fieldSelector: name ? `metadata.name=${name.replace(/[\\,=]/g, '\\$&')}` : fieldSelector };
}

/** Lists at the first version that the cluster serves. Rejects with a 404 if it serves none. */
export async function list(client: KubeClient, query: Query, signal?: AbortSignal): Promise<Listing> {
  let notServed: unknown;
  for (const version of KINDS[query.kind].versions) {
    try {
      return await listPages(client, query, apiVersionOf(query.kind, version), signal);
    } catch (error) {
      if (!hasStatus(error, 404)) throw error;
      notServed = error;
    }
  }
  throw notServed;
}

/** Only one page is ever held whole. */
async function listPages(client: KubeClient, query: Query, apiVersion: string, signal?: AbortSignal): Promise<Listing> {
  const path = apiPath(apiVersion, KINDS[query.kind].plural, query.namespace);
  // One definition can be a megabyte of schema.
  const limit = query.kind === 'CustomResourceDefinition' ? 20 : 500;
  const objects: KubeObject[] = [];
  let next: string | undefined;
  for (;;) {
    const parameters = {
      ...selectorsOf(query),
      ...(query.fromCache ? { resourceVersion: '0' } : { limit, continue: next }),
    };
    const page: Page = await client.get<Page>(path, { query: parameters, signal, timeoutMs: 30_000 });
    for (const item of page.items ?? []) {
      // Most of a filtered list is left out, and its metadata is enough to tell.
      const head = query.keep && parseMetadata(query.kind, item, apiVersion);
      if (!head || query.keep?.test(head)) objects.push(parseObject(query.kind, item, apiVersion));
    }
    next = page.metadata.continue;
    if (!next) return { objects, apiVersion, resourceVersion: page.metadata.resourceVersion };
  }
}
