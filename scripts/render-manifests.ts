// Generates the chart's values schema and the plain manifests. With --check, changes nothing and fails if any is stale.
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { parseArgs } from 'node:util';
import { stringify } from 'yaml';
import { CHART, renderChart } from './chart.ts';
import { updateFiles } from './update-files.ts';
import { valuesSchema } from './values-schema.ts';

const MANIFESTS = dirname(CHART);
const HEADER = '# Generated from the chart by `npm run manifests`. Do not edit.\n';
/** Helm does not manage what kubectl applies. */
const HELM_LABELS = /^ +(app\.kubernetes\.io\/managed-by: Helm|helm\.sh\/chart: .*)\n/gm;

/** The templates that go to optional/, and the values that turn each on. */
const OPTIONAL: Record<string, object> = {
  'workload-clusters.yaml': { workloadClusters: { enabled: true } },
  'kubeconfig-repair.yaml': { workloadClusters: { enabled: true, repairKubeconfigs: true } },
  'read-only.yaml': {
    readers: [{ apiGroup: 'rbac.authorization.k8s.io', kind: 'Group', name: 'kube-interlock:readers' }],
  },
};

function fileOf(documents: string[] | undefined): string {
  if (!documents) throw new Error('An optional template rendered nothing.');
  return HEADER + documents.join('---\n').replace(HELM_LABELS, '');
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

function generatedEarlier(): string[] {
  return readdirSync(MANIFESTS, { recursive: true, encoding: 'utf8' }).filter(
    (path) => path.endsWith('.yaml') && readFileSync(join(MANIFESTS, path), 'utf8').startsWith(HEADER),
  );
}

const { check = false } = parseArgs({ options: { check: { type: 'boolean' } } }).values;
// First, because Helm holds the values to it.
updateFiles(
  'manifests',
  new Map([['chart/values.schema.json', `${JSON.stringify(valuesSchema(), null, 2)}\n`]]),
  check,
);
updateFiles(
  'manifests',
  new Map([...generatedEarlier().map((path) => [path, undefined] as const), ...generate()]),
  check,
);
