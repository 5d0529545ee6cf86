import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { CORE_SCHEMA, load } from 'js-yaml';
import * as z from 'zod';
import { KubeClient } from '../kube/api/client.ts';
import { many, text } from '../kube/objects/fields.ts';
import { readClusterSecret } from './cluster-secrets.ts';
import { workloadKey } from './locate.ts';
import type { WorkloadClients } from './sources.ts';

/** Cluster API renews a kubeconfig long before it expires. */
const REREAD_AFTER_MS = 60_000;
const MOST_CLIENTS = 64;
/** Longer than any request that is still using a client that was dropped. */
const CLOSE_AFTER_MS = 35_000;

/** Only what is written in the Secret itself. Whoever can write one must not get to run a plugin or read a file. */
const inlineKubeconfig = z.object({
  'current-context': text,
  contexts: many(z.object({ name: text, context: z.object({ cluster: text, user: text }) })),
  clusters: many(
    z.object({
      name: text,
      cluster: z.object({
        server: z.url({ protocol: /^https$/ }),
        'certificate-authority-data': text,
        'tls-server-name': text,
      }),
    }),
  ),
  users: many(
    z.object({ name: text, user: z.object({ token: text, 'client-certificate-data': text, 'client-key-data': text }) }),
  ),
});

export function workloadClients(management: KubeClient): WorkloadClients {
  const clients = new Map<string, { source: string; readAt: number; client: KubeClient }>();
  const drop = (key: string): void => {
    const client = clients.get(key)?.client;
    clients.delete(key);
    setTimeout(() => client?.close(), CLOSE_AFTER_MS).unref();
  };
  return {
    async connect(namespace, name, signal) {
      const key = workloadKey({ namespace, name });
      const cached = clients.get(key);
      if (cached && performance.now() - cached.readAt < REREAD_AFTER_MS) return cached.client;
      const { value: source = '' } = await readClusterSecret(management, { namespace, name }, 'kubeconfig', signal);
      const known = clients.get(key);
      const client =
        known?.source === source
          ? known.client
          : new KubeClient(kubeConfigFrom(source, `${key}-kubeconfig`), management.options);
      if (known && known.client !== client) drop(key);
      // A Map keeps the order of insertion, so the first key is the one read longest ago.
      clients.delete(key);
      clients.set(key, { source, readAt: performance.now(), client });
      for (const oldest of [...clients.keys()].slice(0, -MOST_CLIENTS)) drop(oldest);
      return client;
    },
    close() {
      for (const { client } of clients.values()) client.close();
      clients.clear();
    },
  };
}

export function kubeConfigFrom(source: string, secret: string): KubeConfig {
  const file = parseKubeconfig(source, secret);
  const context = (file.contexts.find(({ name }) => name === file['current-context']) ?? file.contexts[0])?.context;
  const cluster = file.clusters.find(({ name }) => name === context?.cluster)?.cluster;
  const user = file.users.find(({ name }) => name === context?.user)?.user;
  if (!cluster) throw new Error(`the kubeconfig in Secret ${secret} names no cluster`);
  if (!user?.token && !user?.['client-key-data']) {
    throw new Error(
      `the kubeconfig in Secret ${secret} holds no token or client key, and plugins and files are not used`,
    );
  }
  const kubeConfig = new KubeConfig();
  kubeConfig.loadFromClusterAndUser(
    {
      name: 'workload',
      server: cluster.server,
      caData: cluster['certificate-authority-data'],
      tlsServerName: cluster['tls-server-name'],
      skipTLSVerify: false,
    },
    {
      name: 'workload',
      token: user.token,
      certData: user['client-certificate-data'],
      keyData: user['client-key-data'],
    },
  );
  return kubeConfig;
}

function parseKubeconfig(source: string, secret: string): z.output<typeof inlineKubeconfig> {
  try {
    return inlineKubeconfig.parse(load(source, { schema: CORE_SCHEMA }));
  } catch {
    // The parser's own message would quote the credentials.
    throw new Error(`Secret ${secret} does not hold a kubeconfig with an https server under the key "value"`);
  }
}
