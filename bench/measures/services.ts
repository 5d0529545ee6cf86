import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { INTERLOCK } from '../../lab/index.ts';
import type { Result } from '../report.ts';
import { figure, interleave, median, ratios, spread } from '../stats.ts';

const [FEW, MANY] = [1000, 10_000];
const MOST_RATIO = 12;
const LAYOUTS = { 'all in one namespace': Infinity, 'ten to a namespace': 10 };

/** How the time of `check --from` grows with the number of protected Services. */
export async function services(): Promise<Result> {
  const scratch = mkdtempSync(join(tmpdir(), 'interlock-bench-'));
  const result: Result = { tables: [[['Services', `${figure(FEW)}, ms`, `${figure(MANY)}, ms`]]], targets: [] };
  try {
    for (const [layout, perNamespace] of Object.entries(LAYOUTS)) {
      const checking = (count: number): (() => Promise<number>) => {
        const file = join(scratch, `${count}.json`);
        writeFileSync(file, JSON.stringify({ kind: 'List', items: clusterOf(count, perNamespace) }));
        return () => Promise.resolve(timeCheck(file));
      };
      const { few, many } = await interleave(3, { few: checking(FEW), many: checking(MANY) });
      const ratio = median(ratios(many, few));
      result.tables[0]?.push([layout, spread(few), spread(many)]);
      const target = `ten times the Services, ${layout}: at most ${MOST_RATIO}×`;
      result.targets.push({ target, measured: `${figure(ratio, 1)}×`, met: ratio <= MOST_RATIO });
    }
    return result;
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}

function timeCheck(file: string): number {
  const started = performance.now();
  const { status, stdout, stderr } = spawnSync(process.execPath, [INTERLOCK, 'check', '--from', file], {
    encoding: 'utf8',
    env: {},
  });
  if (status !== 0) throw new Error(`check exited ${status}: ${stderr}${stdout.slice(0, 1000)}`);
  return performance.now() - started;
}

/** Each Service has two ready pods, an EndpointSlice and a budget. There is a Node for every ten. */
function clusterOf(count: number, perNamespace: number): object[] {
  const nodes = count / 10;
  const conditions = [{ type: 'Ready', status: 'True' }];
  const application = (n: number): object[] => {
    const [name, namespace] = [`app-${n}`, `team-${Math.floor(n / perNamespace)}`];
    const labels = { app: name, tier: 'web' };
    const pods = [2 * n, 2 * n + 1].map((id) => ({
      apiVersion: 'v1',
      kind: 'Pod',
      metadata: {
        name: `pod-${id}`,
        namespace,
        labels,
        ownerReferences: [{ kind: 'ReplicaSet', name, controller: true }],
      },
      spec: { nodeName: `node-${id % nodes}`, containers: [{ name: 'main' }] },
      status: { phase: 'Running', podIP: `198.18.${id >> 8}.${id & 255}`, conditions },
    }));
    const annotations = { 'kube-interlock.dev/protect': 'true' };
    return [
      ...pods,
      { apiVersion: 'v1', kind: 'Service', metadata: { name, namespace, annotations }, spec: { selector: labels } },
      {
        apiVersion: 'discovery.k8s.io/v1',
        kind: 'EndpointSlice',
        metadata: { name, namespace, labels: { 'kubernetes.io/service-name': name } },
        endpoints: pods.map(({ metadata, status }) => ({
          addresses: [status.podIP],
          targetRef: { kind: 'Pod', name: metadata.name },
        })),
      },
      {
        apiVersion: 'policy/v1',
        kind: 'PodDisruptionBudget',
        metadata: { name, namespace },
        spec: { selector: { matchLabels: labels }, maxUnavailable: 1 },
      },
    ];
  };
  return [
    ...Array.from({ length: nodes }, (_, n) => ({
      apiVersion: 'v1',
      kind: 'Node',
      metadata: { name: `node-${n}` },
      status: { conditions },
    })),
    ...Array.from({ length: count }, (_, n) => application(n)).flat(),
  ];
}
