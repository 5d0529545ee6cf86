import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import https from 'node:https';
import { join } from 'node:path';
import { text as readText } from 'node:stream/consumers';
import { hasCondition, Load, outputOf, REPOSITORY, referenceTo, shippedManifests, until } from '../../lab/index.ts';
import { guardRuntime } from './guard-runtime.ts';
import { ASKED, holdOn, sleepOf } from './pod-lab.ts';

export const NAME = 'kube-interlock';
export const KINDS = ['ValidatingWebhookConfiguration', 'MutatingWebhookConfiguration'];

export const registrations = (lab) => Promise.all(KINDS.map((kind) => lab.api.get(kind, NAME)));

/** Posts a review straight to the guard, as anyone who knows its path could. Any other option is for TLS. */
export async function postReview({ url, caBundle }, fields, { token, path = url, ...tls } = {}) {
  const request = { uid: 'direct', userInfo: { username: 'kubernetes-admin' }, ...fields };
  const headers = { 'content-type': 'application/json', ...(token && { authorization: `Bearer ${token}` }) };
  const options = { method: 'POST', headers, agent: false, ca: Buffer.from(caBundle, 'base64'), ...tls };
  const review = JSON.stringify({ apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', request });
  const [response] = await once(https.request(new URL(path, url), options).end(review), 'response');
  return { status: response.statusCode, body: await readText(response) };
}

/** The self-test's dry run. Rejects if the API server went on without the guard's answer in either phase. */
export async function reviewOnce(api) {
  const body = { metadata: { name: 'probe', labels: { 'kube-interlock.dev/self-test': 'true' } } };
  const { warnings, status } = await api.request('POST', `/api/v1/namespaces/${NAME}/configmaps?dryRun=All`, { body });
  if (warnings.length !== 2) throw new Error(`not reviewed twice: ${status} ${JSON.stringify(warnings)}`);
  return true;
}

export function reviewLoad(lab, rate = 20) {
  const load = new Load(() => reviewOnce(lab.api), { rate });
  lab.site.onStop(() => load.stop());
  return load;
}

export const untilReviewed = (lab) => until('a review to reach the guard', () => reviewOnce(lab.api), 60_000);

/** Lets a load send this many more requests. */
export function untilSentMore(load, count = 20) {
  const target = load.result.sent + count;
  return until('more requests', () => load.result.sent >= target);
}

/** Asks for the pod's eviction, with the daemon that would let it finish frozen, until its hold has `field`. */
async function leaveHeld(lab, pod, daemon, field) {
  // Otherwise `maxWait` would count from an earlier test's request.
  await lab.api.patch('Pod', referenceTo(pod), { metadata: { annotations: { [ASKED]: null } } });
  daemon.pause();
  try {
    await until(`the pod's hold to have ${field}`, async () => {
      await lab.api.evict(referenceTo(pod));
      return holdOn(await lab.api.get('Pod', referenceTo(pod)))?.[field];
    });
  } finally {
    daemon.resume();
  }
  return pod;
}

/** Leaves one pod withdrawn. */
export async function withdrawOne(lab, backend) {
  const pod = (await backend.pods()).find((one) => !sleepOf(one));
  return leaveHeld(lab, pod, lab.controllers.endpoints, 'withdrawnBy');
}

/** Leaves a backend's only pod detached. */
export async function detachOne(lab, backend) {
  const [pod] = await backend.untilSettled();
  return leaveHeld(lab, pod, lab.controllers.scheduler, 'detached');
}

/** Waits until no pod anywhere is held, and each backend is whole. */
export async function untilNothingHeld(lab, ...backends) {
  await until(
    'nothing to be held',
    async () => {
      const pods = (await lab.api.list('Pod')).filter(({ metadata }) => !metadata.deletionTimestamp);
      const held = pods.filter(holdOn);
      if (held.length > 0)
        throw new Error(held.map((pod) => `${referenceTo(pod)} ${JSON.stringify(holdOn(pod))}`).join(', '));
      return true;
    },
    60_000,
  );
  for (const backend of backends) await backend.untilSettled();
}

/** The shell blocks under a heading of a page of the manual. */
export function commandsIn(page, heading) {
  const section = readFileSync(join(REPOSITORY, page), 'utf8').split(`\n## ${heading}\n`)[1].split('\n## ')[0];
  return [...section.matchAll(/```sh\n(.*?)```/gs)].map(([, commands]) => commands);
}

/**
 * Applies the shipped manifests, Deployment and all, so that API servers reach the guard through its Service. The
 * stand-in kubelet runs no probes, so a container counts as started once it is ready.
 */
export async function deployGuard(lab, { config, optional = [] } = {}) {
  lab.images.set('lab.test/guard', async (context) => {
    const container = await guardRuntime(context);
    if (context.pod.spec.containers[0].args[0] !== 'serve') return container;
    const ready = async () => (await fetch(`http://${context.address}:8080/readyz`)).ok;
    await until('the guard to be ready', ready, 90_000).catch(() => console.error(container.output()));
    return container;
  });
  const objects = await shippedManifests(lab, optional);
  if (config) objects.find(({ kind }) => kind === 'ConfigMap').data['config.yaml'] = JSON.stringify(config);
  const deployment = objects.find(({ kind }) => kind === 'Deployment');
  deployment.spec.template.spec.containers[0].image = 'lab.test/guard:1';
  await lab.api.apply(...objects.filter((object) => object !== deployment), deployment);
  await untilRolledOut(lab);
  await untilReviewed(lab);
}

/** Resolves with the guard's pods, once they are the only ones and all are ready. */
export async function untilRolledOut(lab) {
  outputOf(await lab.kubectl(['-n', NAME, 'rollout', 'status', `deployment/${NAME}`, '--timeout=100s']));
  return until(
    "the guard's pods to settle",
    async () => {
      const pods = await lab.api.list('Pod', { namespace: NAME });
      const ready = pods.filter((pod) => hasCondition(pod, 'Ready') && !pod.metadata.deletionTimestamp);
      return pods.length === 2 && ready.length === 2 && pods;
    },
    60_000,
  );
}
