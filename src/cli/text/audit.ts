import type { MergedEntry } from '../../audit/history.ts';
import type { Summary, SummaryRow } from '../../audit/summary.ts';
import { formatDuration } from '../../base/duration.ts';
import { count } from '../../base/text.ts';
import { VERDICT_COLOURS } from './answer.ts';
import type { Colour, Screen } from './screen.ts';

const MOST_NAMES = 3;

export function toSeconds(time: string): string {
  return time.replace(/\.\d+Z$/, 'Z');
}

export function decisionText(screen: Screen, decision: Omit<MergedEntry, 'replicas'>): string[] {
  const { firstAt, lastAt, rule, verdict, outcome, action, object, user, message } = decision;
  // A later release's record may have a verdict that this one does not know.
  const colours: Record<string, Colour | undefined> = VERDICT_COLOURS;
  const colour = colours[verdict] ?? 'yellow';
  const span = formatDuration(Date.parse(lastAt) - Date.parse(firstAt));
  const repeats = decision.count > 1 ? `, ${decision.count} times in ${span}` : '';
  const reason = decision.evidence?.overrideReason;
  return [
    `${toSeconds(firstAt)}  ${screen.paint(colour, `${verdict}, ${outcome}`)}  ${screen.paint('bold', rule)}`,
    ...screen.wrap(`${action} ${object} by ${user}${repeats}`, '  '),
    ...screen.wrap(message, '  '),
    ...(typeof reason === 'string' ? screen.wrap(`Override: ${reason}`, '  ') : []),
  ];
}

export function summaryText(screen: Screen, { summary, unprotected, skipped }: Summary, since: string): string[] {
  const some = (names: string[]): string =>
    names.slice(0, MOST_NAMES).join(', ') + (names.length > MOST_NAMES ? ` and ${names.length - MOST_NAMES} more` : '');
  const nothing = skipped.length > 0 ? ' nothing in what could be read' : ' nothing';
  const section = (heading: string, rows: SummaryRow[]): string[] => [
    `${heading}:${rows.length > 0 ? '' : nothing}`,
    ...rows.flatMap((row) => [
      `  ${screen.paint('bold', row.rule)}: ${count(row.requests, 'request')}${manner(row)}`,
      ...screen.wrap(`on ${some(row.objects)}`, '    '),
      ...screen.wrap(`by ${some(row.users)}`, '    '),
    ]),
  ];
  const stopped = (effect: SummaryRow['effect'], enforced: boolean): SummaryRow[] =>
    summary.filter((row) => row.effect === effect && row.enforced === enforced && !row.turnedAway);
  return [
    screen.paint('bold', `Since ${toSeconds(since)}`),
    ...section('Would have been refused in enforce mode', stopped('refused', false)),
    ...section('Would have been delayed in enforce mode', stopped('delayed', false)),
    ...section('Refused', [...stopped('refused', true), ...summary.filter((row) => row.turnedAway)]),
    ...section('Delayed, then allowed', stopped('delayed', true)),
    ...section('Let through unprotected', unprotected),
  ];
}

function manner({ effect, enforced, turnedAway, longestMs }: SummaryRow): string {
  if (turnedAway)
    return `, told to wait${longestMs > 0 ? `; one caller kept asking for ${formatDuration(longestMs)}` : ''}`;
  if (effect === 'refused' || effect === 'delayed') return '';
  return `${effect === 'overridden' ? ' by an override' : ''}${enforced ? '' : ', which enforcing would not change'}`;
}
