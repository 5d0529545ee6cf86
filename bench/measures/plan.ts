import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import type { V1Pod } from '@kubernetes/client-node';
import { INTERLOCK, type Lab, outputOf } from '../../lab/index.ts';
import type { Result } from '../report.ts';
import { create, firstPod, inLab, inParallel } from '../scene.ts';
import { figure, interleave, median, ratios, spread } from '../stats.ts';
import { addSyntheticPods } from '../synthetic-pods.ts';

const [NODES, PODS, REPLICAS, NAMESPACES] = [5000, 150_000, 50, 100];
const APPLICATIONS = PODS / REPLICAS;
/** One application in this many has a protected Service. Every one has a budget. */
const PROTECT_EVERY = 10;

const namespaceOf = (app: number): string => `team-${app % NAMESPACES}`;
const addressOf = (pod: number): string => `10.${pod >> 16}.${(pod >> 8) & 255}.${pod & 255}`;
/** A prime, which scatters each application over the Nodes. */
const nodeOf = (pod: number): string => `node-${(pod * 7919 + Math.floor(pod / NODES) * 31) % NODES}`;

/** A live `plan` beside kubectl listing the same Nodes and pods. */
export function plan(): Promise<Result> {
  return inLab({}, async (lab) => {
    const template = await firstPod(await lab.deployService({ name: 'template' }));
    const { manager, endpoints, scheduler } = lab.controllers;
    await Promise.all([manager, endpoints, scheduler].map((daemon) => daemon.kill()));
    await fill(lab);
    const feed = await addSyntheticPods(lab, 'template', (index) => podAt(template, index));
    feed.count = PODS;
    // The proxy passes on a token, and could not pass on a client certificate.
    outputOf(await lab.kubectl(['create', 'serviceaccount', 'planner']));
    outputOf(
      await lab.kubectl([
        'create',
        'clusterrolebinding',
        'planner',
        '--clusterrole=cluster-admin',
        '--serviceaccount=default:planner',
      ]),
    );
    const kubeconfig = lab.site.path('planner.kubeconfig');
    writeFileSync(kubeconfig, lab.site.kubeconfigText({ token: await lab.api.token('default/planner') }, feed.url));

    const seconds = (command: string, args: string[]) => async (): Promise<number> => {
      const [started, served] = [performance.now(), feed.served];
      const env = { ...process.env, KUBECONFIG: kubeconfig };
      const [code] = (await once(spawn(command, args, { env, stdio: ['ignore', 'ignore', 'inherit'] }), 'exit')) as [
        number,
      ];
      if (code !== 0 || feed.served - served < PODS)
        throw new Error(`${args.join(' ')} exited ${code}, or read too few pods`);
      return (performance.now() - started) / 1000;
    };
    const times = await interleave(1, {
      listing: seconds('kubectl', ['get', 'nodes,pods', '--all-namespaces', '--output=name']),
      planning: seconds(process.execPath, [
        INTERLOCK,
        'plan',
        '--max-parallel=100',
        '--selector=pool=workers',
        '-o',
        'json',
      ]),
    });
    const ratio = median(ratios(times.planning, times.listing));
    return {
      tables: [
        [
          ['5,000 Nodes and 150,000 pods', 's'],
          ['`kubectl get nodes,pods --all-namespaces --output=name`', spread(times.listing)],
          ['`interlock plan --max-parallel 100`', spread(times.planning)],
        ],
      ],
      targets: [{ target: 'At most twice as long as listing them', measured: `${figure(ratio, 2)}×`, met: ratio <= 2 }],
    };
  });
}

function podAt(template: V1Pod, index: number): V1Pod {
  const app = Math.floor(index / REPLICAS);
  const [name, podIP] = [`pod-${index}`, addressOf(index)];
  return {
    ...template,
    metadata: { ...template.metadata, name, uid: name, namespace: namespaceOf(app), labels: { app: `app-${app}` } },
    spec: { containers: [], ...template.spec, nodeName: nodeOf(index) },
    status: { ...template.status, podIP, podIPs: [{ ip: podIP }] },
  };
}

async function fill(lab: Lab): Promise<void> {
  await inParallel(NAMESPACES, 32, (index) =>
    create(lab, '/api/v1/namespaces', { metadata: { name: namespaceOf(index) } }),
  );
  await inParallel(NODES, 32, (index) =>
    create(lab, '/api/v1/nodes', {
      metadata: { name: `node-${index}`, labels: { pool: 'workers' } },
      status: { conditions: [{ type: 'Ready', status: 'True' }], allocatable: { cpu: '16', memory: '64Gi' } },
    }),
  );
  await inParallel(APPLICATIONS, 32, async (app) => {
    const [name, within] = [`app-${app}`, `namespaces/${namespaceOf(app)}`];
    const budgets = `/apis/policy/v1/${within}/poddisruptionbudgets`;
    await create(lab, budgets, {
      metadata: { name },
      spec: { selector: { matchLabels: { app: name } }, maxUnavailable: 5 },
    });
    const counts = { expectedPods: REPLICAS, currentHealthy: REPLICAS, desiredHealthy: REPLICAS - 5 };
    const status = { ...counts, disruptionsAllowed: 5, observedGeneration: 1 };
    await lab.api.patch('PodDisruptionBudget', `${namespaceOf(app)}/${name}`, { status }, { subresource: 'status' });
    if (app % PROTECT_EVERY !== 0) return;
    await create(lab, `/api/v1/${within}/services`, {
      metadata: { name, annotations: { 'kube-interlock.dev/protect': 'true' } },
      spec: { clusterIP: 'None', selector: { app: name } },
    });
    const addresses = Array.from({ length: REPLICAS }, (_, replica) => ({ ip: addressOf(app * REPLICAS + replica) }));
    await create(lab, `/api/v1/${within}/endpoints`, { metadata: { name }, subsets: [{ addresses }] });
  });
}
