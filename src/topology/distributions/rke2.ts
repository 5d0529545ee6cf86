import { posix } from 'node:path';
import type { EtcdctlInvocation } from '../../etcd/pod-etcdctl.ts';
import { PRE_TERMINATE } from '../../kube/marks.ts';
import type { Pod } from '../../kube/objects/workloads.ts';
import { etcdFlag } from '../static-pods.ts';
import type { Distribution } from './distribution.ts';
import { builtOnK3s } from './k3s.ts';

/** k3s with static pods, which are labelled as kubeadm's are. */
export const rke2: Distribution = {
  ...builtOnK3s('RKE2', 'rke2'),
  removesMemberOf: ({ metadata }) => `${PRE_TERMINATE}rke2-cleanup` in metadata.annotations,
  etcdctl,
};

/** The pod mounts only the member's own certificates. They are in the data folder, as its configuration is. */
function etcdctl(pod: Pod): EtcdctlInvocation {
  const configuration = etcdFlag(pod, 'config-file') ?? '/var/lib/rancher/rke2/server/db/etcd/config';
  const tls = posix.join(configuration, '../../../tls/etcd');
  const credentials = [
    `--cacert=${tls}/server-ca.crt`,
    `--cert=${tls}/server-client.crt`,
    `--key=${tls}/server-client.key`,
  ];
  return { container: 'etcd', command: ['etcdctl', ...credentials] };
}
