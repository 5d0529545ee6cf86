import { formatDuration } from '../../base/duration.ts';
import { listOf, shellWord } from '../../base/text.ts';
import { clientUrlOf } from '../../etcd/endpoints.ts';
import { kindOf, resourceOf } from '../../kube/kinds.ts';
import { conditionOf, nameOf } from '../../kube/objects/fields.ts';
import type { AnyMachine } from '../../kube/objects/hosts.ts';
import { NOT_ASKED, REJECTED } from '../../topology/answers.ts';
import { homeIn } from '../../topology/home.ts';
import type { ControlPlane, Host } from '../../topology/host.ts';
import { memberName } from '../../topology/hosts.ts';
import { hasAnswered, renewedAt } from '../../topology/inference.ts';
import { MEMBER_RECORD } from '../../topology/member-record.ts';
import type { Member } from '../../topology/member.ts';
import { hexId } from '../../topology/members.ts';
import { isDeleting } from '../../topology/removal.ts';
import { hasCleanupHook } from '../../topology/roles.ts';
import { isRotationKnown } from './health.ts';
import { retiredOf } from './retirement/retired.ts';

const ASK_ALL = 'etcdctl endpoint status --cluster -w json > status.json';
export const HASH_ALL = 'etcdctl endpoint hashkv --cluster -w json > hashkv.json';

/** How a finding names a host. */
export function objectOf({ node, machine, name, member }: Host): string {
  const object = node ?? machine;
  return object ? nameOf(object) : `${member ? 'member' : 'apiserver'}/${name}`;
}

export function objectOfMember(plane: ControlPlane, member: Member): string {
  const host = plane.hosts.find((one) => one.member === member);
  return host ? objectOf(host) : `member/${memberName(plane, member)}`;
}

export function namesOf(plane: ControlPlane, members: readonly Member[]): string {
  return listOf(
    members.map((member) => memberName(plane, member)),
    7,
  );
}

/** `cp-3 does not answer (its Node has not been Ready for 4m).` for each member that is not sound. */
export function faultsOf(plane: ControlPlane, members: readonly Member[], now: number): string {
  const sentences = members.map((member) => {
    const host = plane.hosts.find((one) => one.member === member);
    const ready = conditionOf(host?.node?.status.conditions ?? [], 'Ready');
    const since = ready?.status === 'True' ? NaN : Date.parse(ready?.lastTransitionTime ?? '');
    const lasting =
      stateOf(member) && since < now ? ` (its Node has not been Ready for ${formatDuration(now - since)})` : '';
    const retired = isRetired(host) ? ' is retired, and' : '';
    return `${memberName(plane, member)}${retired} ${stateOf(member) ?? `has raised ${listOf(member.alarms)}`}${lasting}.`;
  });
  return sentences.sort().join(' ');
}

/** It was taken out of service on purpose, and is to come back. A deleted Machine is retired too, but for good. */
export function isRetired(host: Host | undefined): host is Host {
  return host !== undefined && retiredOf(host.node) !== undefined && !isDeleting(host);
}

/** For an allow, which has no remedy. */
export function retiredNote({ name }: Host): string {
  return `${name} is retired. To bring it back, run: ${restoreCommand(name)}`;
}

export function restoreCommand(node: string): string {
  return `kubectl interlock restore ${shellWord(`node/${node}`)}`;
}

export function restoreRemedy(nodes: readonly string[]): string {
  return [`Once the work on ${listOf(nodes)} is done:`, ...nodes.map(restoreCommand)].join('\n');
}

/** Completes "cp-3 …", unless it votes. */
export function stateOf({ down, unknown }: Member): string | undefined {
  return down ?? (unknown && `may be down: ${unknown}`);
}

/** Sentences to append, if etcd itself was not asked. */
export function inference(plane: ControlPlane): string {
  if (plane.source !== 'pods' && plane.source !== 'nodes') return '';
  const from = plane.source === 'pods' ? 'the etcd pods and their hosts' : 'the Nodes';
  if (plane.record?.source === 'etcd') return ` The members are etcd's, and their health is inferred from ${from}.`;
  return ` This is inferred from ${from}, since etcd itself was not asked.${blindSpot(plane)}`;
}

/** A sentence to append to an allow, if only some of etcdctl's output was saved. */
export function unsavedOutput({ view, source, listed }: ControlPlane): string {
  const etcd = view.evidence.controlPlane?.etcd;
  if (source !== 'etcd' || !etcd || etcd.at !== undefined) return '';
  const lacking = [
    !listed && 'member list',
    !etcd.statuses && 'endpoint status',
    !etcd.hashes && !etcd.bareHashes && 'endpoint hashkv',
    !etcd.alarms && 'alarm list',
  ].flatMap((words) => (words ? `\`${words}\`` : []));
  return lacking.length > 0
    ? ` The save lacks etcdctl's ${listOf(lacking)}, so what shows only there was not seen.`
    : '';
}

/** A sentence to append, if a failure would take long to show. */
export function blindSpot(plane: ControlPlane): string {
  const { view, hosts } = plane;
  if (plane.source === 'nodes' && plane.distribution.sharesMembers)
    return ' A member that stops on a working Node does not show.';
  if (hosts.some(hasAnswered)) return '';
  if (!view.saved) return ' No API server answered at its own address, so a failure can take 25 s to show.';
  const lacking = [
    ...(hosts.some((host) => renewedAt(view, host)) ? [] : ['the Leases of kube-node-lease']),
    ...(isRotationKnown(plane) ? [] : ['the `kubernetes` endpoints']),
  ];
  return lacking.length > 0 ? ` The save lacks ${listOf(lacking)}, so a recent failure may not show.` : '';
}

/** What to do about members whose health is unknown. They may be working, so it removes nothing. */
export function doubtRemedy(plane: ControlPlane, members: readonly Member[]): string {
  const retired = plane.hosts.filter((host) => isRetired(host) && host.member && members.includes(host.member));
  const others = members.filter((member) => !retired.some((host) => host.member === member));
  const remedies: string[] = [];
  if (retired.length > 0) remedies.push(restoreRemedy(retired.map(({ name }) => name)));
  if (others.length > 0) remedies.push(askAgainRemedy(plane, others));
  return remedies.join('\n');
}

function askAgainRemedy(plane: ControlPlane, members: readonly Member[]): string {
  if (members.some(({ unknown }) => unknown === REJECTED)) {
    return `Give etcdctl --cacert, --cert and --key, and an address that the member's certificate names. Then save its answer in place of the failed one:\n${ASK_ALL}`;
  }
  if (members.every(({ unknown }) => unknown === NOT_ASKED))
    return `Ask every member, and save the answer too:\n${ASK_ALL}`;
  if (members.every(({ remembered }) => remembered)) return forgetRemedy(plane, members);
  return `Get the kubelet, the API server and etcd working on ${namesOf(plane, members)}, or let etcd speak for itself. ${accessRemedy(plane)}`;
}

/** For voters that are only remembered. */
export function forgetRemedy(plane: ControlPlane, members: readonly Member[]): string {
  const forget = `kubectl -n ${shellWord(homeIn(plane.view))} delete configmap ${MEMBER_RECORD.name}`;
  return `Only if \`etcdctl member list\` no longer shows ${namesOf(plane, members)}, have the guard forget what it has seen:\n${forget}`;
}

/** How to let the rules see etcd itself. */
export function accessRemedy({ view, kcp, hosts, record }: ControlPlane): string {
  if (view.saved) {
    const where = kcp ? " A workload cluster's files go in workloads/NAMESPACE/NAME/." : '';
    return `Save etcd's own answers too.${where}\netcdctl member list -w json > members.json\n${ASK_ALL}\n${HASH_ALL}`;
  }
  const execFailure = view.evidence.controlPlane?.execFailure;
  const etcdPod = hosts.find((host) => host.etcdPod)?.etcdPod;
  if (execFailure) return `Asking etcd takes pods/exec in ${etcdPod?.metadata.namespace}, and ${execFailure}.`;
  if (record?.source === 'etcd') return 'To hear from etcd itself:\nkubectl interlock check';
  if (kcp)
    return "Let the guard read the Cluster's kubeconfig and etcd Secrets: manifests/optional/workload-clusters.yaml.";
  const certificate = 'a client certificate for etcd: etcd.caFile, etcd.certFile and etcd.keyFile';
  return `Give the guard ${etcdPod ? `pods/exec in ${etcdPod.metadata.namespace}, or ` : ''}${certificate}.`;
}

/** An etcdctl command, addressed to `via` or else to a working member other than `about`. */
function etcdctl(plane: ControlPlane, about: Member, words: string, via?: Member): string {
  const asked = via ?? plane.voters.find((member) => member !== about && !stateOf(member));
  const url = clientUrlOf(asked?.clientUrls ?? []);
  return `etcdctl ${url ? `--endpoints ${shellWord(url)} ` : ''}${words}`;
}

export function removeMemberCommand(plane: ControlPlane, member: Member): string {
  if (member.id !== undefined) return etcdctl(plane, member, `member remove ${hexId(member.id)}`);
  const list = etcdctl(plane, member, 'member list');
  const id = `$(${list} | grep -F ${shellWord(`, ${member.name},`)} | cut -d, -f1)`;
  return etcdctl(plane, member, `member remove "${id}"`);
}

export function updateMemberCommand(plane: ControlPlane, member: Member, peerUrls: readonly string[]): string {
  const words = `member update ${hexId(member.id ?? 0n)} --peer-urls ${shellWord(peerUrls.join())}`;
  return etcdctl(plane, member, words, stateOf(member) ? undefined : member);
}

/** etcdctl's own limit of 5 s is too short for a large database. */
export function defragCommand({ clientUrls }: Member): string {
  const url = clientUrlOf(clientUrls);
  return `etcdctl ${url ? `--endpoints ${shellWord(url)} ` : ''}defrag --command-timeout 5m`;
}

/** Only the leader accepts it. */
export function moveLeaderCommand(plane: ControlPlane, leader: Member, to: Member): string {
  return etcdctl(plane, leader, `move-leader ${hexId(to.id ?? 0n)}`, leader);
}

/** As kubectl takes it. */
export function machineWords(machine: AnyMachine): string {
  const { namespace, name } = machine.metadata;
  return `${resourceOf(kindOf(machine) ?? 'Machine')} -n ${shellWord(namespace)} ${shellWord(name)}`;
}

export function deleteMachineCommand({ machine }: Host): string | undefined {
  return machine && `kubectl delete ${machineWords(machine)}`;
}

/** The command that gets rid of a member: through its Machine if it has one, so that it is replaced. */
export function replaceCommand(plane: ControlPlane, member: Member): string {
  const host = plane.hosts.find((one) => one.member === member);
  // Cluster API works on one deleting Machine at a time, so a second deletion would only queue.
  const queued = plane.hosts.some(({ machine }) => machine?.metadata.deletionTimestamp);
  const deletion = host && !queued ? deleteMachineCommand(host) : undefined;
  if (deletion && host?.machine && hasCleanupHook(host.machine)) return deletion;
  return [removeMemberCommand(plane, member), ...(deletion ? [deletion] : [])].join('\n');
}
