import type { V1ValidatingWebhookConfiguration } from '@kubernetes/client-node';
import { type Answer, type Backend, base64, type Lab, referenceTo } from '../../lab/index.ts';
import { trialPod } from '../../lab/sleeps.ts';
import { startBareWebhook } from '../peers.ts';
import type { Result } from '../report.ts';
import { firstPod, guardedApi, inLab } from '../scene.ts';
import { figure, interleave, median, medianMs, ratios, spread } from '../stats.ts';

const VARIANTS = ['none', 'bare', 'narrowed', 'guard'] as const;
type Variant = (typeof VARIANTS)[number];
const ROUNDS = 75;
const PER_ROUND = 20;
const REQUESTS = ROUNDS * PER_ROUND;

export function latency(): Promise<Result> {
  return inLab({}, async (lab) => {
    const guard = await lab.startGuard();
    const guarded = await guardedApi(lab, { name: 'api', namespace: 'guard' });
    const requests = {} as Record<Variant, Record<string, () => Promise<Answer>>>;
    for (const namespace of VARIANTS) {
      const backend = namespace === 'guard' ? guarded : await lab.deployService({ name: 'api', namespace });
      const other = await lab.deployService({ name: 'other', namespace });
      const [protectedPod, otherPod] = [referenceTo(await firstPod(backend)), referenceTo(await firstPod(other))];
      const body = await trialPod(lab.api, namespace, 'api');
      requests[namespace] = {
        'Evicting another pod of a protected namespace': () => lab.api.evict(otherPod, { dryRun: true }),
        'Creating a protected pod': () =>
          lab.api.request('POST', `/api/v1/namespaces/${namespace}/pods?dryRun=All`, { body }),
        'Evicting a protected pod': () => lab.api.evict(protectedPod, { dryRun: true }),
      };
    }
    await registerBare(lab);

    const rows: string[][] = [];
    const targets: Result['targets'] = [];
    for (const name of Object.keys(requests.none)) {
      const time = (variant: Variant) => (): Promise<number> =>
        medianMs(PER_ROUND, async () => {
          const answer = await requests[variant][name]?.();
          if (!answer?.ok) throw new Error(`${name}: ${answer?.message}`);
        });
      const subjects = { none: time('none'), bare: time('bare'), narrowed: time('narrowed'), guard: time('guard') };
      await interleave(100, subjects);
      const spentMs = async (): Promise<number> =>
        1000 * (await guard.metric('kube_interlock_review_duration_seconds_sum'));
      const [before, spentBefore] = [await guard.metric('kube_interlock_reviews_total'), await spentMs()];
      const samples = await interleave(ROUNDS, subjects);
      if ((await guard.metric('kube_interlock_reviews_total')) - before !== REQUESTS)
        throw new Error(`${name}: not matched once each.`);
      const ratio = ratios(samples.guard, samples.bare);
      rows.push([
        name,
        ...VARIANTS.map((variant) => spread(samples[variant], 2)),
        figure(((await spentMs()) - spentBefore) / REQUESTS, 2),
        spread(ratio, 2),
      ]);
      targets.push({
        target: `${name}: within 1.15× of the bare server`,
        measured: `${figure(median(ratio), 2)}×`,
        met: median(ratio) <= 1.15,
      });
    }
    const waits = await evictionSeconds(lab, guarded);
    targets.push({
      target: 'a real eviction is allowed at the first request, within 0.5 s',
      measured: `${spread(waits, 2)} s`,
      met: Math.max(...waits) <= 0.5,
    });
    return {
      tables: [
        [
          [
            'Request, ms',
            'No webhook',
            'Bare server',
            'Bare, narrowed',
            'kube-interlock',
            'Mean in the guard',
            '× bare',
          ],
          ...rows,
        ],
      ],
      targets,
    };
  });
}

async function evictionSeconds(lab: Lab, backend: Backend): Promise<number[]> {
  const seconds: number[] = [];
  for (let round = 0; round < 10; round++) {
    const pod = referenceTo(await firstPod(backend));
    const started = performance.now();
    const { ok, message } = await lab.api.evict(pod);
    if (!ok) throw new Error(message);
    seconds.push((performance.now() - started) / 1000);
    await backend.untilSettled();
  }
  return seconds;
}

/** In one namespace as simply as possible, and in another with the guard's own match conditions. */
async function registerBare(lab: Lab): Promise<void> {
  const { url } = await startBareWebhook(lab);
  for (const [phase, resource] of Object.entries({ Validating: 'pods/eviction', Mutating: 'pods' })) {
    const kind = `${phase}WebhookConfiguration`;
    const guard = await lab.api.get<V1ValidatingWebhookConfiguration>(kind, 'kube-interlock');
    const rules = [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: [resource] }];
    const narrowed = guard?.webhooks?.find(
      (webhook) => webhook.rules?.[0]?.resources?.[0] === resource,
    )?.matchConditions;
    if (!narrowed) throw new Error(`The guard has not registered for ${resource}.`);
    const webhooks = Object.entries({ bare: [], narrowed }).map(([namespace, matchConditions]) => ({
      name: `${namespace}.bench.test`,
      admissionReviewVersions: ['v1'],
      sideEffects: 'None',
      namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': namespace } },
      rules,
      matchConditions,
      clientConfig: { url, caBundle: base64(lab.site.ca.cert) },
    }));
    await lab.api.apply({ apiVersion: 'admissionregistration.k8s.io/v1', kind, metadata: { name: 'bare' }, webhooks });
  }
  await lab.untilAdmissionSynced();
}
