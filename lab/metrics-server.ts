// The real metrics-server, as pods of the fast lab. Its API answers, but the lab's kubelets give it no figures.
import { join } from 'node:path';
import { BACKEND_PORT } from './backend-server.ts';
import type { Backend } from './backends.ts';
import { goPrograms } from './go.ts';
import { processRuntime } from './kubelet/process-runtime.ts';
import type { Lab } from './lab.ts';
import { flags } from './process.ts';
import { until } from './wait.ts';

export const METRICS_PATH = '/apis/metrics.k8s.io/v1beta1/nodes';

const NAME = 'metrics-server';

/** Its path, built if need be. A lab has no route out, so lab/run.ts builds it beforehand. */
export function metricsServer(): string {
  return join(goPrograms(NAME, { [NAME]: `sigs.k8s.io/${NAME}/cmd/${NAME}` }), NAME);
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
