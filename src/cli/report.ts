// What `check` finds, as `-o json` prints it. The text is drawn from this alone.
import { compare } from '../base/text.ts';
import { type ClusterDiagnosis, diagnose, workloadContexts } from '../engine/diagnose.ts';
import type { Features } from '../engine/features.ts';
import type { GuardEvidence } from '../engine/installation/evidence.ts';
import type { CheckContext, Context } from '../engine/rule.ts';
import { type Inventory, inventoryOf } from '../features/api-address/index.ts';
import { restoreRemedy, retiredOf } from '../features/control-plane/index.ts';
import { conditionOf } from '../kube/objects/fields.ts';
import { apiServerUrls } from '../kube/routing.ts';
import type { ClusterView } from '../kube/view.ts';
import type { ControlPlane, Host } from '../topology/host.ts';
import { controlPlaneIn } from '../topology/locate.ts';
import { hexId } from '../topology/members.ts';
import { isDeleting } from '../topology/removal.ts';
import { type RunningVersions, runningVersions } from '../topology/running-versions.ts';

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
  apiServer?: {
    ready?: boolean;
    /** Absent where the `kubernetes` endpoints were not read. */
    inRotation?: boolean;
  };
}

export interface RetiredNode {
  node: string;
  remedy: string;
}

export interface EtcdReport {
  /** Where members' health came from. */
  source: ControlPlane['source'];
  external: boolean;
  /** etcd gave the member list, so a host without a member surely has none. */
  listed: boolean;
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
  versions: RunningVersions;
  retired: RetiredNode[];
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
  const plane = controlPlaneIn(view, context.workload);
  const { hosts, source, external, listed, voters, spare } = plane;
  const healthy = spare === undefined ? undefined : voters.filter(({ down, unknown }) => !down && !unknown).length;
  const { wanted, rows } = inventoryOf(view, context);
  return {
    cluster,
    hosts: hosts.map((host) => describeHost(plane, host)),
    etcd: { source, external, listed, voters: voters.length, healthy, spare },
    versions: runningVersions(plane),
    retired: retiredNodes(plane),
    addresses: { wanted, holders: rows },
  };
}

/** Workers too. A host that is being deleted is retired for good. */
export function retiredNodes({ view, hosts }: ControlPlane): RetiredNode[] {
  const leaving = hosts.filter(isDeleting).map(({ name }) => name);
  const names = view
    .list('Node')
    .filter(retiredOf)
    .map(({ metadata }) => metadata.name);
  return names
    .filter((name) => !leaving.includes(name))
    .sort(compare)
    .map((node) => ({
      node,
      remedy: restoreRemedy([node]),
    }));
}

export function describeGuard({ validate, mutate, leader }: GuardEvidence): GuardReport {
  return {
    registered: validate === 'filled' && mutate === 'filled',
    running: leader?.alive,
    reachable: leader?.alive && leader.selfTest ? leader.selfTest === 'passed' : undefined,
    certificateExpires: leader?.certificateExpires,
  };
}

function describeHost(plane: ControlPlane, { name, machine, node, member, apiServer }: Host): HostReport {
  const isUnjudged = plane.spare === undefined && !member?.down;
  const unknown = member?.unknown ?? (isUnjudged ? 'nothing shows its health' : undefined);
  // A pod stays Ready once its kubelet has stopped reporting.
  const isKubeletSilent = conditionOf(node?.status.conditions ?? [], 'Ready')?.status === 'Unknown';
  const isStale = isKubeletSilent && apiServer?.ready === true && apiServer.probe?.ready === undefined;
  const isRotationKnown = apiServerUrls(plane.view).length > 0;
  return {
    name,
    machine: machine?.metadata.name,
    node: node?.metadata.name,
    deleting: [machine, node].some((part) => part?.metadata.deletionTimestamp !== undefined),
    member: member && {
      id: member.id === undefined ? undefined : hexId(member.id),
      healthy: !member.down && !unknown,
      unknown,
      leader: member.leader,
      learner: member.learner,
      revision: member.status?.revision || undefined,
      alarms: member.alarms,
    },
    apiServer: apiServer && {
      ready: isStale ? undefined : apiServer.ready,
      inRotation: isRotationKnown ? apiServer.inRotation : undefined,
    },
  };
}
