import { PodEtcdctl } from '../../../etcd/pod-etcdctl.ts';
import type { KubeClient } from '../../../kube/api/client.ts';
import { isTrue } from '../../../kube/objects/fields.ts';
import { kubeadmEtcdctl } from '../../../topology/distributions/kubeadm.ts';
import type { ControlPlane, Host } from '../../../topology/host.ts';

/** One for each etcd pod. Those on hosts that look alive come first. */
export function etcdctlsOf({ hosts, distribution }: ControlPlane, client: KubeClient, answerMs: number): PodEtcdctl[] {
  const invocationIn = distribution.etcdctl ?? kubeadmEtcdctl;
  const signsOfLife = ({ node, apiServer }: Host): number =>
    Number(isTrue(node?.status.conditions ?? [], 'Ready')) + Number(apiServer?.inRotation === true);
  const etcdctls = [];
  for (const { etcdPod } of hosts.toSorted((a, b) => signsOfLife(b) - signsOfLife(a))) {
    if (etcdPod) etcdctls.push(new PodEtcdctl(client, etcdPod, invocationIn(etcdPod), answerMs));
  }
  return etcdctls;
}
