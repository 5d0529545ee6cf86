// Other parties to admission, each in one namespace.
import { once } from 'node:events';
import { createServer } from 'node:https';
import { json } from 'node:stream/consumers';
import { base64, until } from '../../lab/index.ts';

const apiVersion = 'admissionregistration.k8s.io/v1';
const only = (namespace) => ({ matchLabels: { 'kubernetes.io/metadata.name': namespace } });
const creationsOf = (resource) => [
  { apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: [resource] },
];

/** Registers a webhook for creations of `resource`, whose answers `respond` makes from the request's object. */
async function addWebhook(lab, { namespace, kind, resource, respond }) {
  const { site } = lab;
  const host = site.address();
  const server = createServer(await site.ca.issue({ commonName: 'other', names: [host] }), async (request, reply) => {
    const review = await json(request);
    const response = { uid: review.request.uid, ...respond(review.request.object) };
    reply.setHeader('content-type', 'application/json');
    reply.end(JSON.stringify({ apiVersion: review.apiVersion, kind: review.kind, response }));
  });
  await once(server.listen(8443, host), 'listening');
  site.onStop(() => server.close().closeAllConnections());
  const webhook = {
    name: 'other.lab.test',
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    namespaceSelector: only(namespace),
    rules: creationsOf(resource),
    clientConfig: { url: `https://${host}:8443`, caBundle: base64(site.ca.cert) },
  };
  // Mutating webhooks run in the order of their configurations' names, so this one comes after the guard.
  await lab.api.apply({ apiVersion, kind, metadata: { name: `z-${namespace}` }, webhooks: [webhook] });
  await lab.untilAdmissionSynced();
}

export function refuseEvictions(lab, namespace) {
  const respond = () => ({ allowed: false, status: { code: 403, message: 'vetoed' } });
  return addWebhook(lab, { namespace, kind: 'ValidatingWebhookConfiguration', resource: 'pods/eviction', respond });
}

/** Has each new pod patched with what `patchFor` returns for it. */
export function mutatePods(lab, namespace, patchFor) {
  const respond = (pod) => ({ allowed: true, patchType: 'JSONPatch', patch: base64(JSON.stringify(patchFor(pod))) });
  return addWebhook(lab, { namespace, kind: 'MutatingWebhookConfiguration', resource: 'pods', respond });
}

/** A fail-closed webhook that nobody answers, for every new pod. */
export async function breakPodCreation(lab, namespace) {
  const webhook = {
    name: 'broken.lab.test',
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    namespaceSelector: only(namespace),
    rules: creationsOf('pods'),
    clientConfig: { service: { namespace, name: 'app' } },
  };
  const kind = 'ValidatingWebhookConfiguration';
  await lab.api.apply({ apiVersion, kind, metadata: { name: namespace }, webhooks: [webhook] });
  await lab.untilAdmissionSynced();
}

/** Resolves once the policy is in force. */
export async function capGracePeriod(lab, namespace, seconds) {
  const metadata = { name: namespace };
  const matchConstraints = { namespaceSelector: only(namespace), resourceRules: creationsOf('pods') };
  const expression = `object.spec.terminationGracePeriodSeconds <= ${seconds}`;
  await lab.api.apply(
    {
      apiVersion,
      kind: 'ValidatingAdmissionPolicy',
      metadata,
      spec: { matchConstraints, validations: [{ expression }] },
    },
    {
      apiVersion,
      kind: 'ValidatingAdmissionPolicyBinding',
      metadata,
      spec: { policyName: namespace, validationActions: ['Deny'] },
    },
  );
  const spec = { terminationGracePeriodSeconds: seconds + 1, containers: [{ name: 'trial', image: 'idle' }] };
  await until('the policy', async () => {
    const path = `/api/v1/namespaces/${namespace}/pods?dryRun=All`;
    const { message } = await lab.api.request('POST', path, { body: { metadata: { name: 'trial' }, spec } });
    return message.includes('ValidatingAdmissionPolicy');
  });
}
