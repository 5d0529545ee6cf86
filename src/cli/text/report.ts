import { count } from '../../base/text.ts';
import { type ClusterDiagnosis, SEVERITIES } from '../../engine/diagnose.ts';
import type { Severity } from '../../engine/rule.ts';
import type { InventoryRow } from '../../features/api-address/index.ts';
import type { ClusterReport, Report } from '../report.ts';
import { hostsText } from './hosts.ts';
import { retiredText, versionsText } from './nodes.ts';
import type { Cell, Colour, Screen } from './screen.ts';

const COLOURS: Record<Severity, Colour> = { error: 'red', warning: 'yellow', info: 'dim' };

export function reportText(screen: Screen, report: Report): string[] {
  const sections = [
    [
      screen.paint('bold', `Cluster ${report.cluster}`),
      ...hostsText(screen, report),
      ...versionsText(screen, report.versions),
    ],
    retiredText(screen, report.retired),
    addressesText(screen, report),
    guardText(screen, report),
    workloadsText(screen, report),
    // A workload cluster's advice would repeat for each of them, and push the rest off the screen.
    ...report.findings.filter((one) => !isFolded(one)).map((finding) => findingText(screen, finding)),
    tally(screen, report.findings),
  ];
  return sections.filter((lines) => lines.length > 0).flatMap((lines, index) => (index > 0 ? ['', ...lines] : lines));
}

function isFolded({ cluster, severity, rule }: ClusterDiagnosis): boolean {
  return cluster !== undefined && severity === 'info' && rule !== 'evidence';
}

/** Each address once, above those that hold it. */
function addressesText(screen: Screen, { addresses: { wanted, holders } }: ClusterReport): string[] {
  const groups = new Map<string, InventoryRow[]>();
  for (const row of holders) {
    const key = `${row.address ?? row.object} ${row.result}`;
    groups.set(key, [...(groups.get(key) ?? []), row]);
  }
  const lines = [...groups.values()].flatMap((rows) => {
    const [{ object, address, result, note }] = rows as [InventoryRow];
    const state = result.replaceAll('-', ' ');
    if (!address) return screen.wrap(`${object}: ${state}${note ? ` (${note})` : ''}`, '  ');
    const colour = resultColour(result);
    const objects = [...new Set(rows.map((row) => row.object))].join(', ');
    const mark = address === wanted?.url ? ' (wanted)' : '';
    return [
      `  ${screen.paint(undefined, address + mark)}: ${screen.paint(colour, state)}`,
      ...screen.wrap(objects, '    '),
    ];
  });
  return lines.length > 0 ? [screen.paint('bold', 'API address'), ...lines] : [];
}

/** A guard that is not registered is a finding. */
function guardText(screen: Screen, { guard }: Report): string[] {
  if (!guard?.registered) return [];
  const state = (holds: boolean | undefined, word: string): string[] =>
    holds === undefined ? [] : [holds ? word : `not ${word}`];
  const states = ['registered', ...state(guard.running, 'running'), ...state(guard.reachable, 'reachable')];
  const expiry = guard.certificateExpires ? `; its certificate expires ${guard.certificateExpires.slice(0, 10)}` : '';
  return screen.wrap(`Guard: ${states.join(', ')}${expiry}.`);
}

function workloadsText(screen: Screen, { workloads, findings }: Report): string[] {
  const rows = workloads.map(({ cluster, hosts, etcd }): Cell[] => {
    const own = findings.filter((finding) => finding.cluster === cluster);
    const worst = own[0]?.severity ?? 'info';
    const noProblem = own.some(({ rule }) => rule === 'evidence') ? 'not fully checked' : 'none';
    return [
      cluster,
      String(hosts.length),
      etcd.healthy === undefined ? '?' : `${etcd.healthy}/${etcd.voters}`,
      spareCell(etcd.spare),
      worst === 'info' ? noProblem : { text: counts(own), colour: COLOURS[worst] },
    ];
  });
  return rows.length > 0 ? screen.table(['WORKLOAD CLUSTER', 'HOSTS', 'ETCD', 'CAN LOSE', 'PROBLEMS'], rows) : [];
}

function findingText(screen: Screen, finding: ClusterDiagnosis): string[] {
  const { severity, rule, object, cluster, message, consequences = [], remedy } = finding;
  const about = [object === 'cluster' ? '' : object, cluster && `in ${cluster}`].filter(Boolean).join(' ');
  return [
    `${screen.paint(COLOURS[severity], severity)}  ${screen.paint('bold', rule)}  ${screen.paint(undefined, about)}`.trimEnd(),
    ...screen.wrap(message, '  '),
    ...consequences.flatMap((consequence) => screen.wrap(consequence, '  - ')),
    ...(remedy ? screen.remedy(remedy, '  ') : []),
  ];
}

function tally(screen: Screen, findings: ClusterDiagnosis[]): string[] {
  const problems = counts(findings);
  const folded = findings.filter(isFolded).length;
  const more = folded > 0 ? ` -o json also has ${count(folded, 'note')} on workload clusters.` : '';
  return screen.wrap(`${problems || 'No errors or warnings'}.${more}`);
}

/** `1 error, 2 warnings`. */
function counts(findings: ClusterDiagnosis[]): string {
  return SEVERITIES.filter((severity) => severity !== 'info')
    .map((severity) => ({ severity, amount: findings.filter((finding) => finding.severity === severity).length }))
    .flatMap(({ severity, amount }) => (amount > 0 ? [count(amount, severity)] : []))
    .join(', ');
}

function resultColour(result: InventoryRow['result']): Colour {
  if (result === 'good') return 'green';
  return result === 'not-probed' || result === 'local-proxy' ? 'dim' : 'red';
}

function spareCell(spare: number | undefined): Cell {
  if (spare === undefined) return '?';
  return spare < 0 ? { text: 'no quorum', colour: 'red' } : String(spare);
}
