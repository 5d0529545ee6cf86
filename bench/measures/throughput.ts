import { readFileSync } from 'node:fs';
import { Daemon, INTERLOCK, type Lab, outputOf, until } from '../../lab/index.ts';
import { PEPR_VERSION, post, startPeer } from '../peers.ts';
import type { Result } from '../report.ts';
import { deletionOf, firstPod, inLab, registered } from '../scene.ts';
import { figure, interleave, median, ratios, spread } from '../stats.ts';
import { type Rate, wrk } from '../wrk.ts';

const ROUNDS = 11;
const GUARD = 'kube-interlock';
const PEPR = `Pepr ${PEPR_VERSION}`;

/** With these, a pod is about the size of metrics-server's. */
const podSpec = (name: string): object => {
  const probe = (path: string): object => ({ httpGet: { path, port: 'https', scheme: 'HTTPS' }, periodSeconds: 10 });
  const container = {
    name,
    image: 'lab/backend:1',
    args: ['--cert-dir=/tmp', '--secure-port=8443', '--kubelet-use-node-status-port', '--metric-resolution=15s'],
    ports: [{ name: 'https', containerPort: 8443 }],
    resources: { requests: { cpu: '100m', memory: '200Mi' } },
    livenessProbe: probe('/livez'),
    readinessProbe: probe('/readyz'),
    securityContext: { readOnlyRootFilesystem: true, runAsNonRoot: true, runAsUser: 1000 },
  };
  return { containers: [container] };
};

export function throughput(): Promise<Result> {
  return inLab({}, async (lab) => {
    const kept = { replicas: 1, serviceAnnotations: { 'kube-interlock.dev/last-backend': 'refuse' } };
    const backend = await lab.deployAggregatedApi({ name: 'protected', podSpec: podSpec('protected'), ...kept });
    const other = await lab.deployService({ name: 'other', namespace: 'protected', podSpec: podSpec('other') });
    const reviews = { allowed: deletionOf(await firstPod(other)), refused: deletionOf(await firstPod(backend)) };
    const saved = await serveSaved(lab);
    await lab.startGuard();
    const peer = async (name: 'bare' | 'pepr'): Promise<{ url: string; ca: string }> => ({
      ...(await startPeer(lab, name)),
      ca: lab.site.ca.cert,
    });
    const peers = {
      'bare node:https': await peer('bare'),
      [PEPR]: await peer('pepr'),
    };

    const subjects: Record<string, () => Promise<Rate>> = {};
    for (const [verdict, review] of Object.entries(reviews)) {
      // Live, a refusal reads the backends afresh, which would time the API server.
      const servers = { ...peers, [GUARD]: verdict === 'allowed' ? await registered(lab) : saved };
      for (const [name, { url, ca }] of Object.entries(servers)) {
        if ((await post(url, ca, review)).allowed !== (verdict === 'allowed'))
          throw new Error(`${name} gave the wrong answer.`);
        subjects[`${name}, ${verdict}`] = () => wrk(lab, url, JSON.stringify(review), { seconds: 1 });
      }
    }
    await interleave(4, subjects);
    const samples = await interleave(ROUNDS, subjects);
    const rates = (name: string): number[] => samples[name]?.map(({ perSecond }) => perSecond) ?? [];
    const beside = (name: string, peer: string): number[] =>
      ratios(rates(name), rates(name.replace(/.*,/, `${peer},`)));

    const size = figure(JSON.stringify(reviews.refused).length);
    const rows = [...Object.keys(peers), GUARD].map((name) => [
      name,
      ...Object.keys(reviews).map((verdict) => spread(rates(`${name}, ${verdict}`))),
    ]);
    return {
      tables: [[[`Review of ${size} bytes`, 'Allowed, per second', 'Refused, per second'], ...rows]],
      targets: Object.keys(reviews).flatMap((verdict) =>
        Object.entries({ 'bare node:https': 0.6, [PEPR]: 3 }).map(([peer, least]) => {
          const ratio = median(beside(`${GUARD}, ${verdict}`, peer));
          return {
            target: `${verdict}: at least ${least}× ${peer}`,
            measured: `${figure(ratio, 2)}×`,
            met: ratio >= least,
          };
        }),
      ),
    };
  });
}

async function serveSaved(lab: Lab): Promise<{ url: string; ca: string }> {
  const { site } = lab;
  outputOf(await lab.interlock(['dump', site.path('dump')]));
  const host = site.address();
  const args = [
    '--from',
    site.path('dump'),
    '--cert-dir',
    site.path('certs'),
    '--listen',
    `${host}:8443`,
    '--ops-listen',
    `${host}:8080`,
  ];
  const daemon = new Daemon({
    command: [process.execPath, INTERLOCK, 'serve', ...args],
    logFile: site.path('saved.log'),
  });
  site.onStop(() => daemon.kill());
  daemon.start();
  await until('the guard to be ready', async () => (await fetch(`http://${host}:8080/readyz`)).ok);
  return { url: `https://${host}:8443/validate`, ca: readFileSync(site.path('certs', 'ca.crt'), 'utf8') };
}
