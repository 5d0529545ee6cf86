// The real metrics-server, as pods of the fast lab. Its API answers, but the lab's kubelets give it no figures.
import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { BACKEND_PORT } from './backend-server.ts';
import type { Backend } from './backends.ts';
import { cached } from './cache.ts';
import { processRuntime } from './kubelet/process-runtime.ts';
import type { Lab } from './lab.ts';
import { REPOSITORY } from './paths.ts';
import { flags } from './process.ts';
import { LabUnavailable, which } from './programs.ts';
import { until } from './wait.ts';

export const METRICS_PATH = '/apis/metrics.k8s.io/v1beta1/nodes';

const NAME = 'metrics-server';
const MODULE = join(REPOSITORY, 'lab', 'go', NAME);

/** Its path, built if need be. A lab has no route out, so lab/run.ts builds it beforehand. */
export function metricsServer(): string {
  const folder = cached(NAME, readFileSync(join(MODULE, 'go.sum'), 'utf8'), (draft) => {
    if (!which('go')) throw new LabUnavailable(`Install Go, so that the lab can build ${NAME}.`);
    console.error(`Building ${NAME} (once).`);
    const build = ['build', '-o', draft, `sigs.k8s.io/${NAME}/cmd/${NAME}`];
    if (spawnSync('go', build, { cwd: MODULE, stdio: ['ignore', 2, 2] }).status !== 0) {
      throw new LabUnavailable(`Go could not build ${NAME}.`);
    }
  });
  return join(folder, NAME);
}

/** Two replicas behind the APIService v1beta1.metrics.k8s.io. Resolves once that answers. */
export async function deployMetricsServer(lab: Lab): Promise<Backend> {
  const { api, site, kubeconfig } = lab;
  const program = metricsServer();
  const launch = processRuntime((_, { address }) => {
    const identity = { kubeconfig, 'authentication-kubeconfig': kubeconfig, 'authorization-kubeconfig': kubeconfig };
    const serving = { 'bind-address': address, 'secure-port': BACKEND_PORT, 'cert-dir': site.path(`certs-${address}`) };
    return { command: [program, ...flags({ ...identity, ...serving })] };
  });
  // In place of its readiness probe. /readyz would wait for figures.
  lab.images.set(NAME, async (context) => {
    const container = await launch(context);
    await until(`${NAME} to serve`, () => container.output?.().includes('Caches are synced'));
    return container;
  });
  const backend = await lab.deployService({ name: NAME, podSpec: { containers: [{ name: NAME, image: NAME }] } });
  await api.apply({
    apiVersion: 'apiregistration.k8s.io/v1',
    kind: 'APIService',
    metadata: { name: 'v1beta1.metrics.k8s.io' },
    spec: {
      group: 'metrics.k8s.io',
      version: 'v1beta1',
      groupPriorityMinimum: 100,
      versionPriority: 100,
      insecureSkipTLSVerify: true,
      service: { name: NAME, namespace: NAME },
    },
  });
  await until('the metrics API', async () => (await api.request('GET', METRICS_PATH)).ok);
  return backend;
}
