// Other parties that say no, each in one namespace.
import { once } from 'node:events';
import { createServer } from 'node:https';
import { json } from 'node:stream/consumers';
import { base64, until } from '../../lab/index.ts';

const apiVersion = 'admissionregistration.k8s.io/v1';
const only = (namespace) => ({ matchLabels: { 'kubernetes.io/metadata.name': namespace } });

export async function refuseEvictions(lab, namespace) {
  const { site } = lab;
  const host = site.address();
  const server = createServer(await site.ca.issue({ commonName: 'veto', names: [host] }), async (request, reply) => {
    const review = await json(request);
    const response = { uid: review.request.uid, allowed: false, status: { code: 403, message: 'vetoed' } };
    reply.setHeader('content-type', 'application/json');
    reply.end(JSON.stringify({ apiVersion: review.apiVersion, kind: review.kind, response }));
  });
  await once(server.listen(8443, host), 'listening');
  site.onStop(() => server.close().closeAllConnections());
  const webhook = {
    name: 'veto.lab.test',
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    namespaceSelector: only(namespace),
    rules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['pods/eviction'] }],
    clientConfig: { url: `https://${host}:8443`, caBundle: base64(site.ca.cert) },
  };
  const metadata = { name: namespace };
  await lab.api.apply({ apiVersion, kind: 'ValidatingWebhookConfiguration', metadata, webhooks: [webhook] });
  await lab.untilAdmissionSynced();
}

/** Only kubelets and the scheduler may write a pod's status. Resolves once the policy is in force. */
export async function refuseStatusWrites(lab, namespace) {
  const metadata = { name: namespace };
  const resourceRules = [{ apiGroups: [''], apiVersions: ['v1'], operations: ['UPDATE'], resources: ['pods/status'] }];
  const expression = `'system:nodes' in request.userInfo.groups || request.userInfo.username == 'system:kube-scheduler'`;
  await lab.api.apply(
    {
      apiVersion,
      kind: 'ValidatingAdmissionPolicy',
      metadata,
      spec: { matchConstraints: { namespaceSelector: only(namespace), resourceRules }, validations: [{ expression }] },
    },
    {
      apiVersion,
      kind: 'ValidatingAdmissionPolicyBinding',
      metadata,
      spec: { policyName: namespace, validationActions: ['Deny'] },
    },
  );
  await lab.api.create({
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: 'trial', namespace },
    spec: { schedulerName: 'none', containers: [{ name: 'trial', image: 'idle' }] },
  });
  await until('the policy', async () => {
    const path = `/api/v1/namespaces/${namespace}/pods/trial/status?dryRun=All`;
    const options = { body: { status: { message: 'trial' } }, contentType: 'application/merge-patch+json' };
    return (await lab.api.request('PATCH', path, options)).message.includes('ValidatingAdmissionPolicy');
  });
  await lab.api.delete('Pod', `${namespace}/trial`);
}
