// What is known of a control plane. `hosts.ts` works it out.
import type { AnyMachine, KubeadmControlPlane, Node } from '../kube/objects/hosts.ts';
import type { Pod } from '../kube/objects/workloads.ts';
import type { ClusterView } from '../kube/view.ts';
import type { Distribution } from './distributions/distribution.ts';
import type { ApiServerProbe } from './evidence.ts';
import type { Member, Membership } from './member.ts';

export interface ApiServer {
  /** Where it alone answers: its address in the `kubernetes` endpoints, else its pod's. */
  url?: string;
  pod?: Pod;
  inRotation: boolean;
  /** Its own answer to `/readyz`; unprobed, its pod's readiness. */
  ready?: boolean;
  probe?: ApiServerProbe;
}

/** One control-plane host. Any part may be missing: a member or an API server that nothing claims stands alone. */
export interface Host {
  /** The Node's name, else the member's, the Machine's, or an address. */
  name: string;
  /** Every IP address and DNS name that it is known by. */
  addresses: string[];
  machine?: AnyMachine;
  node?: Node;
  member?: Member;
  etcdPod?: Pod;
  apiServer?: ApiServer;
}

export interface ControlPlane extends Membership {
  /** The cluster that it serves. */
  view: ClusterView;
  distribution: Distribution;
  kcp?: KubeadmControlPlane;
  /** Sorted by name. Empty if the control plane is managed. */
  hosts: Host[];
  /** etcd runs elsewhere, so removing a host costs no member. */
  external: boolean;
  /** The save shows several etcd clusters, and nothing shows which is this control plane's. */
  contested: boolean;
  voters: Member[];
  /** How many more voters may surely fail; negative once quorum is lost, and unset if nothing shows their health. */
  spare?: number;
}
