// Usage: npm run measure:patching > receipts.json
// Restarts every Node with examples/patch-cluster.sh, and then with plain drains and no guard, each under `watch` and an
// independent load. Prints a table of docs/contributing/figures.md on stderr, and both receipts on stdout.
import type { V1Node } from '@kubernetes/client-node';
import { readFileSync } from 'node:fs';
import { Agent } from 'node:https';
import { join } from 'node:path';
import { createSecureContext } from 'node:tls';
import type { Counts, Receipt } from '../../src/features/maintenance/watch/receipt.ts';
import { Api, ApiError } from '../api.ts';
import { Load } from '../load.ts';
import { REPOSITORY } from '../paths.ts';
import { run, type RunResult } from '../process.ts';
import { until } from '../wait.ts';
import { Cluster } from './cluster.ts';
import { HOST_NAMES, INSIDE } from './layout.ts';
import { setApiServerFlags } from './reboots.ts';

const PATIENCE_MS = 900_000;
const RECEIPT = join(INSIDE.state, 'receipt');
const RESTART = [process.execPath, '--import=tsx', join(REPOSITORY, 'lab/cluster/restart-host.ts')];
const PENDING = 'patch-cluster/pending';

/** What an operator does with no guard. A lone replica's budget never lets it go, so they get round that. */
const PLAIN = `set -e
kubectl label nodes --all --overwrite ${PENDING}=true
for node in ${HOST_NAMES.join(' ')}; do
  kubectl drain $node --ignore-daemonsets --timeout=15s || kubectl drain $node --ignore-daemonsets --disable-eviction
  "$@" $node
  beat() { kubectl get lease --namespace kube-node-lease $node --output 'jsonpath={.spec.renewTime}'; }
  until before=$(beat); do sleep 1; done
  until now=$(beat) && [ "$now" != "$before" ]; do sleep 1; done
  kubectl wait node/$node --for=condition=Ready --timeout=3m
  kubectl uncordon $node
  kubectl label node $node ${PENDING}-
done`;

const cluster = new Cluster();
await cluster.recover();
await cluster.guard.install();
// As the guide advises, and for both runs.
await setApiServerFlags(cluster, { 'shutdown-delay-duration': '10s', 'enable-aggregator-routing': 'true' });
const [web, api, lone] = await Promise.all([
  cluster.deploy({ name: 'web', protect: true }),
  cluster.deploy({ name: 'api', protect: true, expose: 'aggregated-api' }),
  cluster.deploy({ name: 'lone', protect: true, replicas: 1 }),
]);
const spec = { minAvailable: 1, selector: { matchLabels: { app: 'lone' } } };
const metadata = { namespace: 'lone', name: 'lone' };
await cluster.api.apply({ apiVersion: 'policy/v1', kind: 'PodDisruptionBudget', metadata, spec });

/** Through haproxy, each on a new connection. */
function readsOf(path: string): Load {
  const client = new Api(cluster.api.server, new Agent({ secureContext: createSecureContext(cluster.tls) }));
  const read = async (): Promise<void> => {
    const answer = await client.request('GET', path, { timeoutMs: 3000 });
    if (!answer.ok) throw new ApiError(path, answer);
  };
  return new Load(read, { rate: 10 });
}

/** The Services are loaded from the first host to have been restarted, which then stays up. */
async function loadServices(): Promise<{ stop(): Promise<Counts> }[]> {
  const unlabelled = async (): Promise<V1Node[]> => cluster.api.list<V1Node>('Node', { labelSelector: `!${PENDING}` });
  await until('every Node to be labelled', async () => (await unlabelled()).length === 0);
  const name = await until('a host to be done', async () => (await unlabelled())[0]?.metadata?.name, 300_000);
  const client = await cluster.client(HOST_NAMES.find((one) => one === name));
  return Promise.all([web, lone].map((app) => client.load(app.stream('new', 20))));
}

async function measure(title: string, job: () => Promise<RunResult>): Promise<Receipt> {
  await Promise.all([cluster.untilWhole(), ...[web, api, lone].map((app) => app.untilSettled())]);
  const reads = ['/api/v1/namespaces/default', '/apis/api.lab.test/v1/samples'].map(readsOf);
  const [{ code, stdout, stderr }, services] = await Promise.all([job(), loadServices()]);
  const loads = await Promise.all([...reads, ...services].map((load) => load.stop()));
  const receipt = JSON.parse(readFileSync(`${RECEIPT}.json`, 'utf8')) as Receipt;
  const targets = [
    `apiserver/${new URL(cluster.api.server).host}`,
    'apiservice/v1.api.lab.test',
    'service/web/web',
    'service/lone/lone',
  ];
  console.error(`${stdout}${stderr}\n${title}: exit code ${code}`);
  for (const [index, target] of targets.entries()) {
    const { connections, outages = [] } = receipt.targets.find((one) => one.target === target) ?? {};
    const seen = connections ? `${connections.new.failed} of ${connections.new.sent}` : `${outages.length} outages`;
    console.error(`| ${target} | ${seen} | ${loads[index]?.failed} of ${loads[index]?.sent} |`);
  }
  return receipt;
}

const options = { env: { RECEIPT }, timeoutMs: PATIENCE_MS };
const guarded = await measure('Guarded', () => run(join(REPOSITORY, 'examples/patch-cluster.sh'), RESTART, options));
await cluster.guard.uninstall();
const plain = ['watch', '--report', `${RECEIPT}.json`, '--', 'bash', '-c', PLAIN, 'bash', ...RESTART];
const unguarded = await measure('Unguarded', () => cluster.interlock(plain, options));
console.log(JSON.stringify({ guarded, unguarded }));
process.exitCode = Number(guarded.targets.some(({ failed, connections }) => (connections?.new.failed ?? failed) > 0));
