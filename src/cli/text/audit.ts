import type { MergedEntry } from '../../audit/history.ts';
import type { SummaryRow } from '../../audit/summary.ts';
import { formatDuration } from '../../base/duration.ts';
import { count } from '../../base/text.ts';
import type { Colour, Screen } from './screen.ts';

const MOST_NAMES = 3;

export function toSeconds(time: string): string {
  return time.replace(/\.\d+Z$/, 'Z');
}

export function decisionText(screen: Screen, decision: Omit<MergedEntry, 'replicas'>): string[] {
  const { firstAt, lastAt, rule, verdict, outcome, action, object, user, message } = decision;
  const colour: Colour = verdict === 'deny' ? 'red' : verdict === 'allow' ? 'green' : 'yellow';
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

export function summaryText(screen: Screen, rows: SummaryRow[], since: string): string[] {
  const some = (names: string[]): string =>
    names.slice(0, MOST_NAMES).join(', ') + (names.length > MOST_NAMES ? ` and ${names.length - MOST_NAMES} more` : '');
  const section = (heading: string, enforced: boolean): string[] => {
    const lines = rows
      .filter((row) => row.enforced === enforced)
      .flatMap(({ rule, effect, requests, objects, users }) => [
        `  ${screen.paint('bold', rule)}: ${count(requests, 'request')} ${effect}`,
        ...screen.wrap(`on ${some(objects)}`, '    '),
        ...screen.wrap(`by ${some(users)}`, '    '),
      ]);
    return [`${heading}:${lines.length > 0 ? '' : ' nothing'}`, ...lines];
  };
  return [
    screen.paint('bold', `Since ${toSeconds(since)}`),
    ...section('Enforce mode would have stopped', false),
    ...section('Enforce mode stopped', true),
  ];
}
