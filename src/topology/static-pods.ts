import { httpsUrl } from '../base/urls.ts';
import { type Container, flagOf, releaseOf } from '../kube/objects/containers.ts';
import type { Pod } from '../kube/objects/workloads.ts';

export function apiServerFlag(pod: Pod | undefined, flag: string): string | undefined {
  const container = mainContainer(pod, 'kube-apiserver');
  return container && flagOf(container, flag);
}

/** It need not be the pod's first container. */
export function mainContainer(pod: Pod | undefined, name: 'etcd' | 'kube-apiserver'): Container | undefined {
  return pod?.spec.containers.find((container) => container.name === name) ?? pod?.spec.containers[0];
}

/** The release in its image's tag, without a `v`. An image that is named by its digest alone shows none. */
export function imageVersionOf(pod: Pod | undefined, name: 'etcd' | 'kube-apiserver'): string | undefined {
  return releaseOf(mainContainer(pod, name));
}

export function etcdFlag(pod: Pod | undefined, flag: string): string | undefined {
  const container = mainContainer(pod, 'etcd');
  return container && flagOf(container, flag);
}

export function clientUrlsOf(etcdPod: Pod): string[] {
  const advertised =
    etcdPod.metadata.annotations['kubeadm.kubernetes.io/etcd.advertise-client-urls'] ??
    etcdFlag(etcdPod, 'advertise-client-urls');
  const ip = etcdPod.status.podIP ?? etcdPod.status.hostIP;
  return advertised?.split(',') ?? (ip ? [httpsUrl(ip, 2379)] : []);
}
