import { readFileSync } from 'node:fs';
import { sleep } from '../../lab/index.ts';
import { startBareWebhook } from '../peers.ts';
import type { Result } from '../report.ts';
import { inLab } from '../scene.ts';
import { figure, median, ratios, residentMb, spread } from '../stats.ts';

const SETTLE_MS = 45_000;
const WINDOW_S = 90;
const POLICY = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  rules: [{ level: 'Metadata', users: ['system:serviceaccount:kube-interlock:kube-interlock'] }],
};

interface AuditEvent {
  stage: string;
  verb: string;
  requestURI: string;
  requestReceivedTimestamp: string;
  objectRef?: { resource?: string };
}

export function idle(): Promise<Result> {
  return inLab(
    {
      apiServerFlags: (site) => ({
        'audit-policy-file': site.write('audit.json', JSON.stringify(POLICY)),
        'audit-log-path': site.path('audit.log'),
      }),
    },
    async (lab) => {
      await lab.deployAggregatedApi();
      const bare = await startBareWebhook(lab);
      const guard = await lab.startGuard();
      await sleep(SETTLE_MS);
      const since = Date.now();
      const memory = { bare: [] as number[], guard: [] as number[] };
      for (let second = 0; second < WINDOW_S; second += 10) {
        await sleep(10_000);
        memory.bare.push(residentMb(bare.pid));
        memory.guard.push(residentMb(guard.replicas[0]?.pid));
      }
      const counts = new Map<string, number>();
      for (const line of readFileSync(lab.site.path('audit.log'), 'utf8').trimEnd().split('\n')) {
        const event = JSON.parse(line) as AuditEvent;
        if (event.stage !== 'RequestReceived' || Date.parse(event.requestReceivedTimestamp) < since) continue;
        counts.set(kindOf(event), (counts.get(kindOf(event)) ?? 0) + 1);
      }
      const others = [...counts]
        .filter(([kind]) => kind.startsWith('other'))
        .reduce((sum, [, count]) => sum + count, 0);
      const ratio = median(ratios(memory.guard, memory.bare));
      return {
        tables: [
          [
            ['Idle process', 'Resident, MiB'],
            ['bare node:https', spread(memory.bare)],
            ['kube-interlock', spread(memory.guard)],
          ],
          [[`Requests in ${WINDOW_S} s`, 'Count'], ...[...counts].sort().map(([kind, count]) => [kind, figure(count)])],
        ],
        targets: [
          { target: 'memory at most 2× the bare server', measured: `${figure(ratio, 2)}×`, met: ratio <= 2 },
          {
            target: 'only watches, Lease renewals and the stated probes',
            measured: `${others} others`,
            met: others === 0 && counts.size > 0,
          },
        ],
      };
    },
  );
}

function kindOf({ verb, requestURI, objectRef }: AuditEvent): string {
  if (verb === 'watch') return 'watch renewals';
  if (objectRef?.resource === 'leases') return 'Lease reads and renewals';
  if (objectRef?.resource === 'configmaps' && requestURI.includes('dryRun')) return 'probe: the self-test';
  return `other: ${verb} ${requestURI.replace(/\?.*/, '')}`;
}
