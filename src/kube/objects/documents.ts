// The two YAML documents that hold the API address: a kubeconfig, and kubeadm's ClusterConfiguration.
import { dump, loadAll, YAMLException } from 'js-yaml';
import * as z from 'zod';
import { readAddress } from '../../base/address.ts';
import { hostnameOf, httpsUrl, portOf } from '../../base/urls.ts';
import { many, maybe, part, text } from './fields.ts';

/** Where a document holds the address, and what it says there. */
export interface Entry {
  path: (string | number)[];
  value?: string;
  serverName?: string;
  /** Base64, as in a kubeconfig. */
  authority?: string;
  proxied?: boolean;
}

export type Found = Entry | { problem: string };

/** Coercing any value would expand its aliases, which can be made to take for ever. */
const label = maybe(z.union([z.string(), z.number(), z.boolean()]).transform(String));

const kubeconfig = z.object({
  'current-context': label,
  contexts: many(z.object({ name: label, context: part({ cluster: label }) })),
  clusters: many(
    z.object({
      name: label,
      cluster: part({
        server: text,
        'tls-server-name': text,
        'certificate-authority-data': text,
        'proxy-url': text,
      }),
    }),
  ),
});

/** Without any password that a URL holds. */
const endpoints = z.array(z.string().transform((url) => httpsUrl(hostnameOf(url), portOf(url))));

/** Only their names. They are a map up to v1beta3, and a list from v1beta4. */
const extraArgs = z.union([
  z.array(z.object({ name: z.string() })),
  z.record(z.string(), z.unknown()).transform((args) => Object.keys(args).map((name) => ({ name }))),
]);

/** All that is kept of a ClusterConfiguration: its flags and variables may hold passwords. */
const clusterConfiguration = z.object({
  kind: text,
  controlPlaneEndpoint: text,
  apiServer: maybe(z.object({ extraArgs: maybe(extraArgs) })).catch(undefined),
  etcd: maybe(z.object({ external: maybe(z.object({ endpoints: endpoints.optional().catch(undefined) })) })),
});

/** Stands in for a document that could not be read, none of which may be kept. */
const UNREADABLE = '# unreadable: ';

/** The first document, read as leniently as Go reads it. */
export function loadDocument(source: string): unknown {
  return loadAll(source, null, { json: true })[0];
}

function read<T>(schema: z.ZodType<T>, source: string): { document: T } | { problem: string } {
  if (source.startsWith(UNREADABLE)) return { problem: source.slice(UNREADABLE.length, 200) };
  try {
    const { data, error } = schema.safeParse(loadDocument(source) ?? {}, { jitless: true });
    if (!error) return { document: data };
    return { problem: `${error.issues[0]?.path.join('.') || 'the document'} has the wrong type` };
  } catch (error) {
    // The parser's own message quotes the source.
    const mark = error instanceof YAMLException ? (error.mark as YAMLException['mark'] | undefined) : undefined;
    return { problem: `it is not valid YAML${mark ? ` (line ${mark.line + 1})` : ''}` };
  }
}

/** The server of the current context or, if there is none, of the only cluster. */
export function findServer(source: string): Found {
  const result = read(kubeconfig, source);
  if ('problem' in result) return result;
  const { 'current-context': current, contexts, clusters } = result.document;
  if (clusters.length === 0) return { problem: 'it has no cluster' };
  // cluster-info's one cluster has no name, and kubeadm takes it whatever the context.
  const alone = clusters.length === 1 && !(current && clusters[0]?.name);
  const context = contexts.findLast(({ name }) => name === current)?.context;
  if (!alone && !current) return { problem: 'it has several clusters and no current context' };
  if (!alone && !context) return { problem: 'its current context is not defined' };
  const index = alone ? 0 : clusters.findLastIndex(({ name }) => name === context?.cluster);
  const cluster = clusters[index]?.cluster;
  if (!cluster) return { problem: 'the cluster of its current context is not defined' };
  if (!cluster.server) return { problem: 'its cluster has no server' };
  return {
    path: ['clusters', index, 'cluster', 'server'],
    value: cluster.server,
    serverName: cluster['tls-server-name'],
    authority: cluster['certificate-authority-data'],
    proxied: Boolean(cluster['proxy-url']),
  };
}

export function findEndpoint(source: string): Found {
  const result = read(clusterConfiguration, source);
  return 'problem' in result ? result : { path: ['controlPlaneEndpoint'], value: result.document.controlPlaneEndpoint };
}

/** Undefined unless a ClusterConfiguration calls etcd external. */
export function findExternalEtcd(source: string): string[] | undefined {
  const result = read(clusterConfiguration, source);
  const external = 'document' in result ? result.document.etcd?.external : undefined;
  return external && (external.endpoints ?? []);
}

/** The names in `apiServer.extraArgs`. Undefined if they are not known, as in a dump that kept neither them nor the kind. */
export function findApiServerArgs(source: string): string[] | undefined {
  const result = read(clusterConfiguration, source);
  if ('problem' in result || result.document.kind === undefined) return undefined;
  return result.document.apiServer?.extraArgs?.map(({ name }) => name) ?? [];
}

/** A kubeconfig that gives the same answers and holds no credential. */
export function redactKubeconfig(source: string): string {
  const found = findServer(source);
  if ('problem' in found) return UNREADABLE + found.problem;
  const { address, problem } = readAddress(found.value ?? '');
  if (!address) return UNREADABLE + problem;
  const cluster = {
    server: address.url,
    'tls-server-name': found.serverName,
    'certificate-authority-data': found.authority && Buffer.from(certificatesIn(found.authority)).toString('base64'),
    'proxy-url': found.proxied ? 'redacted' : undefined,
  };
  return JSON.stringify({ clusters: [{ name: '', cluster }] });
}

export function redactClusterConfiguration(source: string): string {
  const result = read(clusterConfiguration, source);
  return 'problem' in result ? UNREADABLE + result.problem : dump(result.document, { skipInvalid: true });
}

/** The PEM certificates in a `certificate-authority-data`, without any key that was bundled with them. */
export function certificatesIn(base64: string): string {
  const pem = Buffer.from(base64, 'base64').toString();
  return (pem.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? []).join('\n');
}
