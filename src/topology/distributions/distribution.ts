import { httpsUrl } from '../../base/urls.ts';
import type { EtcdctlInvocation } from '../../etcd/pod-etcdctl.ts';
import type { Actor } from '../../kube/change.ts';
import type { MachineKind } from '../../kube/kinds.ts';
import type { KubeObject } from '../../kube/objects/fields.ts';
import type { AnyMachine, Node } from '../../kube/objects/hosts.ts';
import type { Pod } from '../../kube/objects/workloads.ts';
import type { Query } from '../../kube/query.ts';
import type { ClusterView } from '../../kube/view.ts';
import type { Member } from '../member.ts';

/** One way of running a control plane. Each optional field says how it differs from kubeadm's. */
export interface Distribution {
  name: string;
  /** `nodes` are the control-plane Nodes. */
  recognises(view: ClusterView, nodes: readonly Node[]): boolean;
  /** What else to read: of every cluster, to recognise it, and of one that it was recognised in. */
  reads?: { always?: Query[]; recognised?: Query[] };

  // Where its members and API servers run.

  /** More labels that mark a control-plane Node. */
  nodeRoles?: string[];
  /** A Machine API of its own. `webhook` names the webhook for deletions. */
  machines?: { kind: MachineKind; roleLabel: string; roles: string[]; webhook: string };
  pods?: StaticPods;
  /** The members that its Nodes and configuration show. Unset: the etcd pods show them all. */
  members?(view: ClusterView, nodes: readonly Node[]): DeclaredMember[];
  /** The Node that a member is named after, where the names differ. */
  nodeNameOf?(member: string): string;
  /** Whether a control-plane Node should have a member. Unset: each should. */
  expectsMember?(node: Node | undefined): boolean;
  /** Members may run on machines that are not Nodes. */
  membersElsewhere?: true;
  /** Where the data is if no host has a member. Unset: in an external etcd. */
  otherStore?: string;
  /** Each API server uses every member, whatever its flags show. */
  sharesMembers?: true;
  /** Its controller manager and scheduler run inside the API server's own process, and may hold no Lease. */
  embedsControllers?: true;
  /** The namespace of the scheduler's Lease. */
  schedulerNamespace?: string;
  /** How to run etcdctl in one of its etcd pods. */
  etcdctl?: (pod: Pod) => EtcdctlInvocation;

  // Who removes a member.

  /** Deleting this Machine removes its member. A management cluster asks every distribution. */
  removesMemberOf?(machine: AnyMachine): boolean;
  /** Whoever deletes this Machine has taken its member out already. */
  hasRemovedMemberOf?(machine: AnyMachine, actor: Actor): boolean;
  /** Deleting a Node removes its member, and so does setting this annotation on it to "true". */
  removalAnnotation?: string;

  // What it needs besides.

  /** `NAMESPACE/NAME` of its cluster DNS. */
  dnsService?: string;
  /** It routes Services without a DaemonSet named kube-proxy. */
  hasOwnProxy?: true;
  bootstrap?: Bootstrap;
}

/** Each also names its Lease. */
export const CONTROLLERS = ['kube-controller-manager', 'kube-scheduler'] as const;
export type ControllerName = (typeof CONTROLLERS)[number];

export interface StaticPods {
  /** Each namespace that holds them, with a label selector that leaves out most of its other pods. */
  namespaces: { namespace: string; labelSelector?: string }[];
  isEtcd: (pod: KubeObject) => boolean;
  isApiServer: (pod: KubeObject) => boolean;
  isController: (pod: KubeObject, name: ControllerName) => boolean;
}

/** Its `name` is its Node's, if it runs on one. */
export type DeclaredMember = Pick<Member, 'name' | 'clientUrls'> &
  Partial<Pick<Member, 'learner' | 'down' | 'unknown'>>;

/** Operators that register a distribution's own APIServices, once a ConfigMap says `status: complete`. */
export interface Bootstrap {
  marker: { namespace: string; name: string };
  /** What deleting the marker would do: completes "it would…". */
  harm: string;
  registrars: Registrar[];
  /** What else is down while a registrar waits. */
  casualties(view: ClusterView): string[];
}

export interface Registrar {
  object: string;
  /** It waits for this Service's Endpoints first, and for the marker second. */
  service: { namespace: string; name: string };
  isWaiting(view: ClusterView): boolean;
  consequence: string;
  logCommand: string;
}

/** A member that runs on `node` as a system service. */
export function memberAt({ metadata, status }: Node): DeclaredMember {
  const addresses = status.addresses.filter(({ type }) => type === 'InternalIP');
  return { name: metadata.name, clientUrls: addresses.map(({ address }) => httpsUrl(address, 2379)) };
}
