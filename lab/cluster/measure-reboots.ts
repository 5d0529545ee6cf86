// Usage: npm run measure:reboots
// Prints a table of docs/contributing/figures.md: every control-plane host restarted in turn, in four ways.
import { type ApiResult, underApiTraffic } from './api-traffic.ts';
import { Cluster } from './cluster.ts';
import { plainReboot, type Reboot, retiredReboot, setApiServerFlags } from './reboots.ts';

const cluster = new Cluster();

function cell({ failed, sent }: ApiResult): string {
  return `${failed} of ${sent.toLocaleString('en')}`;
}

async function measure(title: string, delay: string | undefined, reboot: Reboot): Promise<void> {
  await setApiServerFlags(cluster, { 'shutdown-delay-duration': delay });
  const { service, haproxy } = await underApiTraffic(cluster, cluster.host('w-1'), ['service', 'haproxy'], async () => {
    for (const host of cluster.controlPlane) await reboot(cluster, host);
  });
  const lost = service.lost + haproxy.lost;
  console.log(`| ${title} | ${delay ?? 'none'} | ${cell(service)} | ${cell(haproxy)} | ${lost} |`);
  if (lost > 0) process.exitCode = 1;
  if (reboot === plainReboot) return;
  for (const { failures, startedAt } of [service, haproxy]) {
    for (const { atMs, error } of failures) console.error(`${new Date(startedAt + atMs).toISOString()} ${error}`);
  }
}

await cluster.recover();
console.log('| Each host in turn | Shutdown delay | Failed over the Service | Failed through haproxy | Writes lost |');
console.log('| --- | --- | --- | --- | --- |');
for (const delay of ['10s', undefined]) {
  await cluster.guard.install();
  await measure('Drain, `retire`, restart, `restore`', delay, retiredReboot);
  await cluster.guard.uninstall();
  await measure('No guard: drain, restart, uncordon', delay, plainReboot);
}
