import { groupBy } from '../../base/collections.ts';
import { formatDuration } from '../../base/duration.ts';
import { count, listOf } from '../../base/text.ts';
import type { Status } from '../status.ts';
import { retiredText, versionsText } from './nodes.ts';
import type { Colour, Screen } from './screen.ts';

export function statusText(screen: Screen, status: Status): string[] {
  const section = (heading: string, lines: string[], ifEmpty?: string): string[] => {
    if (lines.length > 0) return ['', screen.paint('bold', heading), ...lines];
    return ifEmpty ? ['', ifEmpty] : [];
  };
  const table = (headings: string[], rows: string[][]): string[] =>
    rows.length > 0 ? screen.table(headings, rows).map((line) => `  ${line}`) : [];
  const services = status.protected.map((one) => [one.service, String(one.readyBackends ?? 'unknown'), one.reason]);
  const notYet = status.protected.flatMap(({ service, notYet: why }) =>
    why ? [...screen.wrap(`${service}: ${why.message}`, '  '), ...screen.remedy(why.remedy, '  ')] : [],
  );
  const notCovered = services.length > 0 ? status.notCovered.flatMap((limit) => screen.wrap(limit, '  ')) : [];
  const hosts = status.hosts.map((one) => [one.node, yesOrNo(one.guardPod), one.cordoned ? 'yes' : '']);
  const hostFaults = status.hosts.flatMap(({ fault }) =>
    fault ? [...screen.wrap(fault.message, '  '), ...screen.remedy(fault.remedy, '  ')] : [],
  );
  const budget = status.budget ? screen.wrap(budgetText(status.budget), '  ') : [];
  const clusters = status.clusters.map(({ cluster, selfHosted, mode, limit, rollout }) => [
    selfHosted ? `${cluster} (this one)` : cluster,
    mode,
    mode === 'enforce' && !limit ? 'yes' : 'no',
    rollout ? rolloutText(rollout) : '',
  ]);
  const limits = status.clusters.flatMap(({ cluster, limit }) =>
    limit ? [...screen.wrap(`${cluster}: ${limit.message}`, '  '), ...screen.remedy(limit.remedy, '  ')] : [],
  );
  const held = status.held.map(({ object, forSeconds, waitingFor }) => [
    object,
    forSeconds === undefined ? '' : formatDuration(forSeconds * 1000),
    waitingFor,
  ]);
  const overrides = status.overrides.flatMap(({ object, message }) => screen.wrap(`${object}: ${message}`, '  '));
  const protects = status.guard?.registered ? 'Protected' : 'It would protect';
  const noService = status.servicesRead ? 'No Service is protected.' : 'Which Services are protected is unknown.';
  return [
    screen.paint(...headlineOf(status)),
    ...modeText(status.guard?.modes).flatMap((line) => screen.wrap(line)),
    ...versionsText(screen, status.versions),
    ...retiredText(screen, status.retired),
    ...section(protects, table(['SERVICE', 'READY', 'BECAUSE'], services), noService),
    ...section('Without a sleep', notYet),
    ...section('Not covered', notCovered),
    ...section('Control-plane hosts', [...table(['NODE', 'GUARD POD', 'CORDONED'], hosts), ...budget, ...hostFaults]),
    ...section('Clusters', [...table(['CLUSTER', 'MODE', 'RETIRES', 'ROLLOUT'], clusters), ...limits]),
    ...section('Held now', table(['OBJECT', 'FOR', 'WAITING FOR'], held), 'Nothing is held.'),
    ...section('Overrides', overrides),
    ...section(
      'Could not be read',
      status.gaps.flatMap((gap) => screen.wrap(gap, '  ')),
    ),
  ];
}

function yesOrNo(answer: boolean | undefined): string {
  if (answer === undefined) return 'unknown';
  return answer ? 'yes' : 'no';
}

function rolloutText(rollout: NonNullable<Status['clusters'][number]['rollout']>): string {
  const { version, wanted, upToDate, joining, deleting } = rollout;
  const parts = [`${upToDate} of ${wanted} up to date${version ? ` at ${version}` : ''}`];
  if (joining.length > 0) parts.push(`${listOf(joining)} joining`);
  if (deleting.length > 0) parts.push(`${listOf(deleting)} leaving`);
  return parts.join(', ');
}

function budgetText({ minAvailable, disruptionsAllowed }: NonNullable<Status['budget']>): string {
  const state = disruptionsAllowed > 0 ? 'lets one go now' : 'lets none go now';
  return `Their disruption budget keeps ${count(minAvailable, 'host')}, and ${state}.`;
}

function headlineOf({ guard, cluster }: Status): [Colour, string] {
  const why = 'Run "interlock check" for what to do.';
  if (!guard) return ['yellow', `Nothing shows whether a guard is installed in ${cluster}.`];
  if (!guard.registered) return ['yellow', `No guard is registered in ${cluster}. ${why}`];
  if (guard.running === false)
    return ['red', `The guard of ${cluster} is not running, so no request is reviewed. ${why}`];
  if (guard.reachable === false) return ['red', `The API servers of ${cluster} do not reach the guard. ${why}`];
  if (guard.reachable) return ['green', `The guard of ${cluster} is working.`];
  return ['yellow', `The guard of ${cluster} is registered, and nothing shows yet whether it answers.`];
}

/** The commonest mode, and then the exceptions. */
function modeText(modes: Record<string, string> = {}): string[] {
  const groups = [...groupBy(Object.keys(modes), (rule) => modes[rule])].sort(([, a], [, b]) => b.length - a.length);
  const parts = groups.map(([mode, rules], index) => (index === 0 ? mode : `${mode} for ${listOf(rules, Infinity)}`));
  return parts.length > 0 ? [`Mode: ${parts.join('; ')}.`] : [];
}
