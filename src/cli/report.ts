// What `check` finds, as `-o json` prints it. The text is drawn from this alone.
import { type ClusterDiagnosis, diagnose, workloadContexts } from '../engine/diagnose.ts';
import type { Features } from '../engine/features.ts';
import type { GuardEvidence } from '../engine/installation/evidence.ts';
import type { CheckContext, Context } from '../engine/rule.ts';
import { type Inventory, inventoryOf } from '../features/api-address/index.ts';
import type { ClusterView } from '../kube/view.ts';
import type { ControlPlane, Host } from '../topology/host.ts';
import { controlPlaneIn } from '../topology/locate.ts';
import { hexId } from '../topology/members.ts';

export interface HostReport {
  name: string;
  machine?: string;
  node?: string;
  /** A part of it is being deleted. */
  deleting: boolean;
  member?: {
    id?: string;
    healthy: boolean;
    /** Why nothing shows whether it is healthy. */
    unknown?: string;
    leader: boolean;
    learner: boolean;
    revision?: number;
    alarms: string[];
  };
  apiServer?: { ready?: boolean; inRotation: boolean };
}

export interface EtcdReport {
  /** Where members' health came from. */
  source: ControlPlane['source'];
  external: boolean;
  voters: number;
  /** This and `spare` are absent where health is unknown. */
  healthy?: number;
  /** How many more voters may fail. Negative once quorum is lost. */
  spare?: number;
}

export interface ClusterReport {
  cluster: string;
  hosts: HostReport[];
  etcd: EtcdReport;
  addresses: { wanted?: Inventory['wanted']; holders: Inventory['rows'] };
}

export interface GuardReport {
  registered: boolean;
  /** This and the rest are what its elected replica publishes, and absent if that was not read. */
  running?: boolean;
  /** Whether its last test through the API server reached it. */
  reachable?: boolean;
  certificateExpires?: string;
}

export interface Report extends ClusterReport {
  /** Absent where its registration was not read. */
  guard?: GuardReport;
  workloads: ClusterReport[];
  findings: ClusterDiagnosis[];
}

export function reportOn(features: Features, name: string, view: ClusterView, context: Context): Report {
  return {
    ...describe(name, view, context),
    guard: view.evidence.guard && describeGuard(view.evidence.guard),
    workloads: workloadContexts(view, context).map((one) => describe(one.cluster, one.view, one.context)),
    findings: diagnose(features, view, context),
  };
}

function describe(cluster: string, view: ClusterView, context: CheckContext): ClusterReport {
  const { hosts, source, external, voters, spare } = controlPlaneIn(view, context.workload);
  const healthy = spare === undefined ? undefined : voters.filter(({ down, unknown }) => !down && !unknown).length;
  const { wanted, rows } = inventoryOf(view, context);
  return {
    cluster,
    hosts: hosts.map(describeHost),
    etcd: { source, external, voters: voters.length, healthy, spare },
    addresses: { wanted, holders: rows },
  };
}

export function describeGuard({ validate, mutate, leader }: GuardEvidence): GuardReport {
  return {
    registered: validate === 'filled' && mutate === 'filled',
    running: leader?.alive,
    reachable: leader?.alive && leader.selfTest ? leader.selfTest === 'passed' : undefined,
    certificateExpires: leader?.certificateExpires,
  };
}

function describeHost({ name, machine, node, member, apiServer }: Host): HostReport {
  return {
    name,
    machine: machine?.metadata.name,
    node: node?.metadata.name,
    deleting: [machine, node].some((part) => part?.metadata.deletionTimestamp !== undefined),
    member: member && {
      id: member.id === undefined ? undefined : hexId(member.id),
      healthy: !member.down && !member.unknown,
      unknown: member.unknown,
      leader: member.leader,
      learner: member.learner,
      revision: member.status?.revision || undefined,
      alarms: member.alarms,
    },
    apiServer: apiServer && { ready: apiServer.ready, inRotation: apiServer.inRotation },
  };
}
