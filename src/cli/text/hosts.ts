import { count } from '../../base/text.ts';
import type { ClusterReport, EtcdReport, HostReport } from '../report.ts';
import type { Cell, Screen } from './screen.ts';

const bad = (text: string): Cell => ({ text, colour: 'red' });
const UNKNOWN: Cell = { text: 'unknown', colour: 'yellow' };

/** The table of control-plane hosts, and what etcd can still take. */
export function hostsText(screen: Screen, { hosts, etcd }: ClusterReport): string[] {
  if (hosts.length === 0 && etcd.voters === 0) return screen.wrap('No control-plane host is in view.');
  const headings = ['NODE', 'MACHINE', 'MEMBER', 'LEADER', 'REVISION', 'API SERVER', 'IN ROTATION'];
  const rows = hosts.map((host) => rowOf(host, etcd));
  if (screen.fits(headings, rows)) return [...screen.table(headings, rows), ...screen.wrap(etcdSentence(hosts, etcd))];
  // Cluster API's names are long, so on a narrow screen a Machine goes under its Node.
  const [heading = '', ...lines] = screen.table(
    headings,
    rows.map((row) => row.with(1, '')),
  );
  const under = ({ machine, name }: HostReport): string[] =>
    machine && machine !== name ? [screen.paint('dim', `  Machine ${machine}`)] : [];
  return [
    heading,
    ...hosts.flatMap((host, index) => [lines[index] ?? '', ...under(host)]),
    ...screen.wrap(etcdSentence(hosts, etcd)),
  ];
}

function rowOf({ name, node, machine, deleting, member, apiServer }: HostReport, etcd: EtcdReport): Cell[] {
  return [
    `${node ?? `(${name})`}${deleting ? ' (deleting)' : ''}`,
    machine ?? '',
    member ? memberCell(member) : noMemberCell(etcd),
    member?.leader ? 'yes' : '',
    String(member?.revision ?? ''),
    ...apiServerCells(apiServer),
  ];
}

function apiServerCells(apiServer: HostReport['apiServer']): Cell[] {
  if (!apiServer) return ['', ''];
  const readiness = apiServer.ready ? 'ready' : bad('not ready');
  const rotation = apiServer.inRotation ? 'yes' : 'no';
  return [apiServer.ready === undefined ? UNKNOWN : readiness, apiServer.inRotation === undefined ? UNKNOWN : rotation];
}

function noMemberCell({ voters, external, listed, spare }: EtcdReport): Cell {
  if (voters === 0 || external) return '';
  return listed && spare !== undefined ? { text: 'none', colour: 'yellow' } : UNKNOWN;
}

function memberCell({ healthy, unknown, learner, alarms }: NonNullable<HostReport['member']>): Cell {
  if (unknown) return UNKNOWN;
  if (!healthy) return bad('down');
  if (alarms.length > 0) return bad(alarms.join(','));
  return learner ? 'learner' : 'healthy';
}

function etcdSentence(hosts: HostReport[], { source, external, voters, healthy, spare }: EtcdReport): string {
  if (external && spare === undefined) return 'No host holds an etcd member.';
  const etcd = external ? 'etcd (external)' : 'etcd';
  if (spare === undefined) return `${etcd}: its health is not known.`;
  const inferred = source === 'etcd' ? '' : ` (inferred from its ${source})`;
  const inDoubt = hosts.some(({ member }) => member?.unknown);
  if (healthy === 0 && spare === 0 && inDoubt)
    return `${etcd}: the health of its ${count(voters, 'voter')} is not known.`;
  const margin = marginText(spare, inDoubt);
  return `${etcd}: ${healthy} of ${count(voters, 'voter')} healthy${inferred}. It ${margin}.`;
}

function marginText(spare: number, inDoubt: boolean): string {
  if (spare < 0) return 'has lost quorum';
  if (spare > 0) return `can take ${count(spare, 'more failure')}`;
  return inDoubt ? 'may not survive a failure' : 'cannot take a failure';
}
