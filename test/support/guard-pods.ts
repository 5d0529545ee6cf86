// The guard pods of a lab whose guard runs outside the cluster.
import { until } from '../../lab/index.ts';

export const HOME = 'kube-interlock';
export const WITH_GUARD_PODS = { controlPlane: { helperImage: 'kube-interlock:lab' } };

export const budgetOf = (lab) => lab.api.get('PodDisruptionBudget', `${HOME}/kube-interlock-hosts`);
export const isCordoned = async (lab, name) => (await lab.api.get('Node', name)).spec.unschedulable === true;
export const drainHost = (lab, name, timeout) =>
  lab.kubectl(['drain', name, '--ignore-daemonsets', `--timeout=${timeout}`]);

/** Undefined while the host has none. */
export async function guardPodOn(lab, host) {
  const [pod] = await lab.api.list('Pod', { namespace: HOME, fieldSelector: `spec.nodeName=${host}` });
  return pod && `${HOME}/${pod.metadata.name}`;
}

/** Uncordons every host, and waits until each has a ready guard pod under the budget and the webhook. */
export async function untilHostsGuarded(lab) {
  const hosts = lab.hosts.map(({ name }) => name);
  // A turn whose cordon came and went unseen would last 30 s.
  await lab.api.delete('coordination.k8s.io/v1/Lease', 'kube-system/kube-interlock-control-plane');
  await lab.kubectl(['uncordon', ...hosts]);
  const isWhole = async () => {
    const { status } = await budgetOf(lab);
    return status.currentHealthy === hosts.length && status.disruptionsAllowed === 1;
  };
  await until('a ready guard pod on each host', isWhole, 60_000);
  const hasWebhook = async () =>
    (await lab.api.get('ValidatingWebhookConfiguration', HOME)).webhooks.some(({ name }) => /^guard-pods/.test(name));
  await until('their webhook', hasWebhook);
  await lab.untilAdmissionSynced();
}
