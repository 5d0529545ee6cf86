// The saved cases put their reviews to the rules directly. Here a real API server decides whether to send each at all.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startLab, until } from '../../lab/index.ts';
import { asksOf, CASES, clusterOf, contentsOf } from '../support/cases.ts';

const REGISTRATION = ['ValidatingWebhookConfiguration', 'kube-interlock'];
/** These cases show that a request is of no concern, so it should not cost a call. */
const UNJUDGED = [
  'distro-k3s-unhealthy-voter/keep.json',
  'distro-openshift-arbiter/delete-worker.json',
  'upgrade-class-degraded/pause.json',
];

const REVIEWS = CASES.filter((name) => /^(distro|upgrade)-/.test(name)).flatMap((name) =>
  asksOf(name)
    .filter(({ review }) => review)
    .map(({ review }) => {
      const { request } = JSON.parse(readFileSync(join(clusterOf(name), '..', review), 'utf8'));
      return { id: `${name}/${review}`, name, request };
    }),
);

let lab;
beforeAll(async () => {
  lab = await startLab({ workers: 0 });
  const requests = REVIEWS.map(({ request }) => request);
  await lab.api.apply(...requests.filter(({ resource }) => resource.group).map(definitionFor));
  for (const name of new Set(requests.flatMap(({ namespace }) => namespace ?? [])))
    await lab.api.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } });
  const evictions = REVIEWS.filter(({ request }) => request.subResource === 'eviction');
  for (const review of evictions) await lab.api.apply(...servicesFor(review));

  const guard = await lab.startGuard();
  for (const { request } of evictions) await lab.untilGuarded(request.namespace);
  // With the guard gone and its webhooks failing closed, the answer to a request names the webhook that it matched.
  await guard.kill();
  const { webhooks } = await lab.api.get(...REGISTRATION);
  await lab.api.patch(...REGISTRATION, { webhooks: webhooks.map((one) => ({ ...one, failurePolicy: 'Fail' })) });
  await lab.untilAdmissionSynced();
});
afterAll(() => lab?.stop());

test.each(REVIEWS.filter(({ id }) => !UNJUDGED.includes(id)).map((one) => [one.id, one]))(
  '%s is sent to the guard',
  async (_, review) => {
    expect((await replay(review)).message).toMatch(/failed calling webhook "[a-z-]+\.kube-interlock\.dev"/);
  },
);

test.each(UNJUDGED)('%s is not', async (id) => {
  expect(await replay(REVIEWS.find((one) => one.id === id))).toMatchObject({ ok: true });
});

/** Creates the review's old object under a name of its own, and makes the request as a dry run, as the same user. */
async function replay({ id, request }) {
  const { resource, namespace, subResource, operation, userInfo, object, oldObject } = request;
  const api = lab.api.as(userInfo.username, [...userInfo.groups, 'system:masters']);
  const prefix = resource.group ? `/apis/${resource.group}/${resource.version}` : '/api/v1';
  const collection = `${prefix}${namespace ? `/namespaces/${namespace}` : ''}/${resource.resource}`;
  if (subResource)
    return api.request('POST', `${collection}/${request.name}/${subResource}?dryRun=All`, { body: object });

  const name = id.replace('/', '.');
  const { apiVersion, kind, spec, metadata } = oldObject;
  const body = {
    apiVersion,
    kind,
    spec,
    metadata: { name, labels: metadata.labels, annotations: metadata.annotations },
  };
  await until(`${name} to be created`, async () => {
    const { ok, message } = await lab.api.request('POST', collection, { body });
    return ok || Promise.reject(new Error(message));
  });
  const path = `${collection}/${name}?dryRun=All`;
  if (operation === 'DELETE') return api.request('DELETE', path);
  const patch = [
    { op: 'add', path: '/spec', value: object.spec },
    { op: 'add', path: '/metadata/labels', value: object.metadata.labels ?? {} },
    { op: 'add', path: '/metadata/annotations', value: object.metadata.annotations ?? {} },
  ];
  return api.request('PATCH', path, { body: patch, contentType: 'application/json-patch+json' });
}

function definitionFor({ kind: { kind }, resource: { group, resource: plural } }) {
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const versions = ['v1beta1', 'v1beta2'].map((name, index) => ({ name, served: true, storage: index === 0, schema }));
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}` },
    spec: { group, scope: 'Namespaced', names: { kind, plural }, versions },
  };
}

function servicesFor({ name, request: { namespace } }) {
  return contentsOf(name)
    .objects.filter(({ kind, metadata }) => kind === 'Service' && metadata.namespace === namespace)
    .map(({ apiVersion, kind, metadata: { name, annotations }, spec: { ports, selector } }) => ({
      apiVersion,
      kind,
      metadata: { name, namespace, annotations },
      spec: { ports, selector },
    }));
}
