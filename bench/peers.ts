import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { Api, Daemon, type Lab, until } from '../lab/index.ts';

export const PEPR_VERSION = '1.1.4';
const PEPR_DIR = join(
  process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'),
  'kube-interlock',
  `pepr-${PEPR_VERSION}`,
);

export interface Peer {
  url: string;
  pid: number;
}

/** Outside the project and before the sandbox, which has no network. */
export function installPepr(): void {
  if (existsSync(join(PEPR_DIR, 'node_modules', 'pepr'))) return;
  mkdirSync(PEPR_DIR, { recursive: true });
  execFileSync('npm', ['install', '--prefix', PEPR_DIR, '--ignore-scripts', `pepr@${PEPR_VERSION}`], {
    stdio: 'inherit',
  });
}

export async function startPeer(lab: Lab, name: 'bare' | 'pepr'): Promise<Peer> {
  const { site } = lab;
  const host = site.address();
  const { certFile, keyFile } = site.writeKeyPair(name, await site.ca.issue({ commonName: name, names: [host] }));
  if (name === 'pepr') await prepareForPepr(lab);
  const env = {
    HOST: host,
    SSL_CERT_PATH: certFile,
    SSL_KEY_PATH: keyFile,
    KUBECONFIG: lab.kubeconfig,
    PEPR_DIR,
    PEPR_API_PATH: 'path',
  };
  const script = new URL(`peers/${name}.js`, import.meta.url).pathname;
  const daemon = new Daemon({ command: [process.execPath, script], logFile: site.path(`${name}.log`), env });
  site.onStop(() => daemon.kill());
  daemon.start();
  const url = name === 'pepr' ? `https://${host}:3000/validate/path` : `https://${host}:8443/validate`;
  const probe = {
    request: { uid: 'probe', operation: 'CREATE', kind: {}, object: { metadata: {} }, oldObject: { metadata: {} } },
  };
  await until(`${name} to answer`, () => post(url, site.ca.cert, probe)).catch((error: Error) => {
    throw new Error(`${error.message}\n${daemon.tail()}`);
  });
  return { url, pid: daemon.pid ?? 0 };
}

/** Posts one review, and resolves with whether it was allowed. */
export async function post(url: string, ca: string, review: object): Promise<{ allowed: boolean }> {
  const client = Api.connect(url, ca, { token: 'none' });
  try {
    const answer = await client.request<{ response: { allowed: boolean } }>('POST', '', { body: review });
    if (!answer.ok) throw new Error(`${answer.status} ${answer.message}`);
    return answer.body.response;
  } finally {
    client.close();
  }
}

async function prepareForPepr({ api }: Lab): Promise<void> {
  const openAPIV3Schema = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };
  await api.apply(
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'pepr-system' } },
    {
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: 'peprstores.pepr.dev' },
      spec: {
        group: 'pepr.dev',
        scope: 'Namespaced',
        names: { kind: 'PeprStore', plural: 'peprstores' },
        versions: [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema } }],
      },
    },
  );
  await until("Pepr's store to be served", () => api.list('pepr.dev/v1/PeprStore'));
}
