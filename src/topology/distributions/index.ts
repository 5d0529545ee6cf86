import type { Distribution } from './distribution.ts';
import { k3s } from './k3s.ts';
import { kubeadm } from './kubeadm.ts';
import { kubespray } from './kubespray.ts';
import { openShift } from './openshift.ts';
import { rke2 } from './rke2.ts';
import { talos } from './talos.ts';

/** The first that recognises a cluster describes it. */
export const DISTRIBUTIONS: readonly Distribution[] = [openShift, k3s, rke2, talos, kubespray, kubeadm];
