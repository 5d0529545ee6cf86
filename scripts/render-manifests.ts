// Generates the chart's values schema and the plain manifests. With --check, changes nothing and fails if any is stale.
import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { parseArgs } from 'node:util';
import { stringify } from 'yaml';
import { CHART, renderChart } from './chart.ts';
import { valuesSchema } from './values-schema.ts';

const MANIFESTS = dirname(CHART);
const HEADER = '# Generated from the chart by `npm run manifests`. Do not edit.\n';

/** The templates that go to optional/, and the values that turn each on. */
const OPTIONAL: Record<string, object> = {
  'workload-clusters.yaml': { workloadClusters: { enabled: true } },
  'kubeconfig-repair.yaml': { workloadClusters: { enabled: true, repairKubeconfigs: true } },
  'retire.yaml': { workloadClusters: { enabled: true }, config: { controlPlane: { retire: true } } },
  'read-only.yaml': {
    readers: [{ apiGroup: 'rbac.authorization.k8s.io', kind: 'Group', name: 'kube-interlock:readers' }],
  },
};

function fileOf(documents: string[] | undefined): string {
  if (!documents) throw new Error('An optional template rendered nothing.');
  return HEADER + documents.join('---\n');
}

/** The text of each generated file, by its path under manifests/. */
function generate(): Map<string, string> {
  const base = renderChart({ createNamespace: true, uninstallHook: { enabled: false } });
  const kustomization = {
    apiVersion: 'kustomize.config.k8s.io/v1beta1',
    kind: 'Kustomization',
    resources: [...base.keys()].sort(),
    // `kubectl delete -k` goes in this order too. The guard lets go of its pods between the first and the last.
    sortOptions: {
      order: 'legacy',
      legacySortOptions: {
        orderFirst: ['Namespace', 'ServiceAccount'],
        orderLast: ['ClusterRole', 'ClusterRoleBinding'],
      },
    },
  };
  const files = new Map([['kustomization.yaml', HEADER + stringify(kustomization)]]);
  for (const [name, documents] of base) files.set(name, fileOf(documents));
  for (const [name, values] of Object.entries(OPTIONAL)) {
    files.set(`optional/${name}`, fileOf(renderChart(values).get(name)));
  }
  return files;
}

function textAt(path: string): string | undefined {
  return existsSync(join(MANIFESTS, path)) ? readFileSync(join(MANIFESTS, path), 'utf8') : undefined;
}

function generatedEarlier(): string[] {
  return readdirSync(MANIFESTS, { recursive: true, encoding: 'utf8' }).filter(
    (path) => path.endsWith('.yaml') && textAt(path)?.startsWith(HEADER),
  );
}

/** Gives each file its text, and removes one whose text is undefined. */
function update(files: Map<string, string | undefined>, checkOnly: boolean): void {
  for (const [path, text] of files) {
    if (textAt(path) === text) continue;
    if (checkOnly) {
      console.error(`manifests/${path} is stale. Run: npm run manifests`);
      process.exitCode = 1;
    } else if (text === undefined) rmSync(join(MANIFESTS, path));
    else writeFileSync(join(MANIFESTS, path), text);
  }
}

const { check = false } = parseArgs({ options: { check: { type: 'boolean' } } }).values;
// First, because Helm holds the values to it.
update(new Map([['chart/values.schema.json', `${JSON.stringify(valuesSchema(), null, 2)}\n`]]), check);
update(new Map([...generatedEarlier().map((path) => [path, undefined] as const), ...generate()]), check);
