import { PRE_TERMINATE } from '../../kube/marks.ts';
import type { Distribution } from './distribution.ts';
import { builtOnK3s } from './k3s.ts';

/** k3s with static pods, which are labelled as kubeadm's are. */
export const rke2: Distribution = {
  ...builtOnK3s('RKE2', 'rke2'),
  removesMemberOf: ({ metadata }) => `${PRE_TERMINATE}rke2-cleanup` in metadata.annotations,
};
