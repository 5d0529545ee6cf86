import type { TrafficResult } from '../api-traffic.ts';
import { type ClusterApi, installClusterApi } from '../cluster-api/cluster-api.ts';
import { QUICK } from '../cluster-api/loop.ts';
import { isFrom131 } from '../cluster-api/objects.ts';
import { startLab } from '../lab.ts';
import { guardControlPlane, HOOK_VERSION, rollOut, watchHandovers } from '../rollout.ts';
import { heading, moment, say, seconds, strip, table } from './output.ts';

const SHUTDOWN_MS = 3000;
/** Every host shares this machine's processors with the one that is starting, so a slow answer is no failure. */
const TRAFFIC = { rate: 20, timeoutMs: 30_000 };

/** True if the guarded rollout lost no write, and no request but those that etcd's handover drops. */
export async function rolloutDemo(): Promise<boolean> {
  heading('Replacing every control-plane host');
  say(
    `Three hosts, each with a real etcd member and API server, take ${TRAFFIC.rate} reads and writes a second over the ` +
      '`kubernetes` endpoints. A stand-in for Cluster API, with its waits shortened, replaces them one by one, and ' +
      `switches each off ${SHUTDOWN_MS / 1000} s after removing its member.`,
  );
  say();
  say('Starting three hosts...');
  const lab = await startLab({ hosts: 3, workers: 0 });
  try {
    const kubernetesVersion = isFrom131(lab.version) ? lab.version : HOOK_VERSION;
    const capi = await installClusterApi(lab, { shutdownMs: SHUTDOWN_MS, kubernetesVersion, timeScale: QUICK });
    recordDepartures(capi);
    say();
    say('1/2 Unguarded');
    const unguarded = await showRollout(capi);
    say();
    say('2/2 Guarded');
    await guardControlPlane(lab);
    const guarded = await showRollout(capi);

    const row = (title: string, { failed, sent, lost, durationMs }: Outcome): string[] => [
      title,
      ...[failed, sent, lost].map(String),
      seconds(durationMs),
    ];
    say();
    table([['', 'failed', 'requests', 'writes lost', 'time'], row('Unguarded', unguarded), row('Guarded', guarded)]);
    return guarded.onlyHandover && guarded.lost === 0;
  } catch (error) {
    console.error(lab.diagnostics());
    throw error;
  } finally {
    await lab.stop();
  }
}

function recordDepartures(capi: ClusterApi): void {
  let before: string[] = [];
  capi.workload.controlPlane.followRotation((now) => {
    const left = capi.workload.hosts.filter(({ url }) => before.includes(url) && !now.includes(url));
    for (const host of left) capi.record(host.name, 'out of the `kubernetes` endpoints');
    before = now;
  });
}

interface Outcome extends TrafficResult {
  durationMs: number;
  /** No request failed, except while etcd changed its leader. */
  onlyHandover: boolean;
}

async function showRollout(capi: ClusterApi): Promise<Outcome> {
  const startedAt = Date.now();
  capi.onStep = ({ machine, what }) => {
    if (!/^(created|cordoned|gone|waiting)/.test(what)) moment(Date.now() - startedAt, `${machine} ${what}`);
  };
  const duringHandover = watchHandovers(capi.workload);
  const result = await rollOut(capi, TRAFFIC);

  strip(result);
  const { failed, sent, acknowledged, lost, redialled, failures } = result;
  say(`${failed} of ${sent} requests failed. ${lost} of ${acknowledged} acknowledged writes were lost.`, '  ');
  if (failures[0]) say(`The first: ${failures[0].error}`, '  ');
  const onlyHandover = failures.every(({ atMs }) => duringHandover(result.startedAt + atMs));
  if (failed > 0 && onlyHandover) {
    say('Each was sent while etcd changed its leader, when it drops writes with or without a guard.', '  ');
  }
  if (redialled > 0) {
    say(`Requests made again, having reached a server just after it left the endpoints: ${redialled}.`, '  ');
  }
  return { ...result, onlyHandover };
}
