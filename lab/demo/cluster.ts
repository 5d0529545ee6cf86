// Runs beside the real cluster, and exits 1 if the guarded application lost a request.
import { Cluster } from '../cluster/cluster.ts';
import { Comparison } from '../cluster/compare.ts';
import { drain, rollingUpdate } from '../cluster/maintenance.ts';
import { heading, say, strip, table } from './output.ts';

const ARMS = ['unguarded', 'guarded'] as const;
const JOBS = [
  { title: 'A rolling update', command: 'kubectl rollout restart', maintenance: rollingUpdate },
  { title: 'A drain', command: 'kubectl drain w-1', maintenance: drain },
];

const cluster = new Cluster();
heading('On a real kubeadm cluster');
say(
  'Two copies of a server that exits at once on SIGTERM have two replicas each. They differ in one annotation, which ' +
    'asks the guard to protect the second. A pod opens 50 connections a second to the ClusterIP of each.',
);
const comparison = await Comparison.deploy(cluster, ARMS);
const rows = [['Failed requests', ...ARMS]];
for (const { title, command, maintenance } of JOBS) {
  say();
  say(`${title}: ${command}`);
  const results = await comparison.measure(maintenance, 1, ['new']);
  for (const arm of ARMS) {
    say(arm, '  ');
    strip(results[arm].new);
  }
  rows.push([title, ...ARMS.map((arm) => `${results[arm].new.failed} of ${results[arm].new.sent}`)]);
  if (results.guarded.new.failed > 0) process.exitCode = 1;
}
say();
table(rows);
await comparison.remove();
