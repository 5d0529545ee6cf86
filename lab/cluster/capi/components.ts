// Installs Cluster API from upstream's own manifests, and does the parts of `clusterctl init` and cert-manager.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseAllDocuments } from 'yaml';
import type { Manifest } from '../../api.ts';
import { Authority, base64 } from '../../pki.ts';
import { until } from '../../wait.ts';
import type { Admin } from '../admin.ts';
import { CONTROLLER_REPOSITORY, INSIDE } from '../layout.ts';
import { INFRASTRUCTURE_DEFINITIONS } from './objects.ts';

export const CONTROLLER_IMAGES = join(INSIDE.clusterApi, 'images');

interface Calling {
  clientConfig: { caBundle?: string };
}

interface Component extends Manifest {
  metadata: Manifest['metadata'] & { labels?: object };
  webhooks?: Calling[];
  spec?: { secretName?: string; dnsNames?: string[]; conversion?: { webhook?: Calling } };
}

export async function installClusterApi(cluster: Admin): Promise<void> {
  const authority = await Authority.create('cluster-api');
  const objects: Manifest[] = [];
  for (const component of [...upstreamComponents(), ...INFRASTRUCTURE_DEFINITIONS]) {
    if (component.kind === 'Certificate') objects.push(await secretFor(component, authority));
    else if (component.kind !== 'Issuer') objects.push(adapted(component, authority));
  }
  const input = JSON.stringify({ apiVersion: 'v1', kind: 'List', items: objects });
  await cluster.must(['apply', '--server-side', '--filename=-'], { input, timeoutMs: 120_000 });
  const available = ['wait', 'deployments', '--all-namespaces', '--selector=cluster.x-k8s.io/provider'];
  await cluster.must([...available, '--for=condition=Available', '--timeout=180s'], { timeoutMs: 190_000 });
  await until('Machines to be served', () => cluster.must(['get', 'machines']).then(() => true));
}

function upstreamComponents(): Component[] {
  const text = readFileSync(join(INSIDE.clusterApi, 'components.yaml'), 'utf8')
    .replace(/\$\{\w+:=([^}]*)\}/g, (_, byDefault: string) => byDefault.replace(/^"(.*)"$/, '$1'))
    .replace(/image: \S+\/([\w-]+:main)/g, `image: ${CONTROLLER_REPOSITORY}/$1`)
    .replaceAll('imagePullPolicy: Always', 'imagePullPolicy: Never');
  return parseAllDocuments(text).map((document) => document.toJS() as Component);
}

async function secretFor({ metadata, spec }: Component, authority: Authority): Promise<Manifest> {
  const { cert, key } = await authority.issue({ commonName: 'webhook', names: spec?.dnsNames });
  return {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: spec?.secretName, namespace: metadata.namespace },
    stringData: { 'tls.crt': cert, 'tls.key': key },
  };
}

function adapted(component: Component, authority: Authority): Component {
  // `clusterctl move` moves the kinds that have this label.
  component.metadata.labels = { ...component.metadata.labels, 'clusterctl.cluster.x-k8s.io': '' };
  const callers = [...(component.webhooks ?? []), component.spec?.conversion?.webhook];
  for (const caller of callers) if (caller) caller.clientConfig.caBundle = base64(authority.cert);
  return component;
}
