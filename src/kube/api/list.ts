import { apiVersionOf, KINDS, parseMetadata, parseObject } from '../kinds.ts';
import type { KubeObject } from '../objects/fields.ts';
import type { Query } from '../query.ts';
import type { KubeClient, RequestSettings } from './client.ts';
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

const METADATA_ONLY = 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json';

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

async function listPages(client: KubeClient, query: Query, apiVersion: string, signal?: AbortSignal): Promise<Listing> {
  const objects: KubeObject[] = [];
  let resourceVersion = '';
  for await (const page of pagesOf(client, query, apiVersion, { signal })) {
    for (const item of page.items ?? []) {
      // Most of a filtered list is left out, and its metadata is enough to tell.
      if (query.keep && !query.keep.test(parseMetadata(query.kind, item, apiVersion))) continue;
      objects.push(parseObject(query.kind, item, apiVersion));
    }
    resourceVersion = page.metadata.resourceVersion;
  }
  return { objects, apiVersion, resourceVersion };
}

/** The namespaces in which `query` finds something. The API server sends only each object's metadata. */
export async function namespacesWith(client: KubeClient, query: Query): Promise<string[]> {
  const apiVersion = apiVersionOf(query.kind);
  const namespaces = new Set<string>();
  for await (const page of pagesOf(client, query, apiVersion, { accept: METADATA_ONLY })) {
    for (const item of page.items ?? []) {
      const head = parseMetadata(query.kind, item, apiVersion);
      if (!query.keep || query.keep.test(head)) namespaces.add(head.metadata.namespace);
    }
  }
  return [...namespaces];
}

/** Only one page is ever held whole. */
async function* pagesOf(
  client: KubeClient,
  query: Query,
  apiVersion: string,
  settings: RequestSettings,
): AsyncGenerator<Page> {
  const path = apiPath(apiVersion, KINDS[query.kind].plural, query.namespace);
  // One definition can be a megabyte of schema.
  const limit = query.kind === 'CustomResourceDefinition' ? 20 : 500;
  let next: string | undefined;
  do {
    const paging = query.fromCache ? { resourceVersion: '0' } : { limit, continue: next };
    const parameters = { ...selectorsOf(query), ...paging };
    const page: Page = await client.get<Page>(path, { ...settings, query: parameters, attemptMs: 30_000 });
    yield page;
    next = page.metadata.continue;
  } while (next);
}
