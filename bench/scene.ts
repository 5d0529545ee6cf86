import type { V1Pod, V1ValidatingWebhookConfiguration } from '@kubernetes/client-node';
import {
  type Backend,
  type BackendOptions,
  type Lab,
  type LabOptions,
  outputOf,
  startLab,
  until,
} from '../lab/index.ts';
import { untilSleepsAdded } from '../lab/sleeps.ts';

export async function inLab<T>(options: LabOptions, work: (lab: Lab) => Promise<T>): Promise<T> {
  const lab = await startLab(options);
  try {
    return await work(lab);
  } catch (error) {
    console.error(lab.diagnostics());
    throw error;
  } finally {
    await lab.stop();
  }
}

/** An aggregated API whose pods were created under the running guard. */
export async function guardedApi(lab: Lab, options: BackendOptions): Promise<Backend> {
  const backend = await lab.deployAggregatedApi(options);
  await untilSleepsAdded([lab.api], backend.namespace, backend.name);
  await rollOut(lab, backend);
  return backend;
}

export async function rollOut(lab: Lab, backend: Backend): Promise<void> {
  const deployment = ['--namespace', backend.namespace, `deployment/${backend.name}`];
  const old = new Set((await backend.pods()).map((pod) => pod.metadata?.uid));
  outputOf(await lab.kubectl(['rollout', 'restart', ...deployment]));
  await until(
    'the old pods to go',
    async () => !(await backend.pods()).some((pod) => old.has(pod.metadata?.uid)),
    90_000,
  );
  await backend.untilSettled();
}

export async function firstPod(backend: Backend): Promise<V1Pod> {
  const [pod] = await backend.pods();
  if (!pod) throw new Error(`${backend.reference} has no pod.`);
  return pod;
}

/** Where the API server sends its reviews, and the CA that it trusts there. */
export async function registered(lab: Lab): Promise<{ url: string; ca: string }> {
  const configuration = await lab.api.get<V1ValidatingWebhookConfiguration>(
    'ValidatingWebhookConfiguration',
    'kube-interlock',
  );
  const { url, caBundle } = configuration?.webhooks?.[0]?.clientConfig ?? {};
  if (!url || !caBundle) throw new Error('The guard has not registered.');
  return { url, ca: Buffer.from(caBundle, 'base64').toString() };
}

/** The review that the API server sends for deleting this pod. */
export function deletionOf(pod: V1Pod): object {
  const kind = { group: '', version: 'v1', kind: 'Pod' };
  const resource = { group: '', version: 'v1', resource: 'pods' };
  return {
    kind: 'AdmissionReview',
    apiVersion: 'admission.k8s.io/v1',
    request: {
      uid: crypto.randomUUID(),
      ...{ kind, resource, requestKind: kind, requestResource: resource },
      name: pod.metadata?.name,
      namespace: pod.metadata?.namespace,
      operation: 'DELETE',
      userInfo: { username: 'kubernetes-admin', groups: ['kubeadm:cluster-admins', 'system:authenticated'] },
      object: null,
      oldObject: { apiVersion: 'v1', kind: 'Pod', ...pod },
      dryRun: false,
      options: { kind: 'DeleteOptions', apiVersion: 'meta.k8s.io/v1', propagationPolicy: 'Background' },
    },
  };
}

/** Runs `work` for each index below `count`, `width` at a time. */
export async function inParallel(
  count: number,
  width: number,
  work: (index: number) => Promise<unknown>,
): Promise<void> {
  let next = 0;
  const worker = async (): Promise<void> => {
    while (next < count) await work(next++);
  };
  await Promise.all(Array.from({ length: width }, worker));
}

export async function create(lab: Lab, path: string, body: object): Promise<void> {
  const answer = await lab.api.request('POST', path, { body });
  if (!answer.ok) throw new Error(`${path}: ${answer.message}`);
}
