import { groupBy } from '../../base/collections.ts';
import { formatDuration } from '../../base/duration.ts';
import { compare, count, listOf } from '../../base/text.ts';
import {
  type Counts,
  lengthOf,
  type Outage,
  outageCountOf,
  type Period,
  type Receipt,
  requestsOf,
  type TargetReceipt,
  timeIn,
} from '../../features/maintenance/index.ts';
import type { Cell, Screen } from './screen.ts';

const MOST_QUIET_ROWS = 20;

export const STATES: Record<Period['state'], string> = {
  probed: 'probed',
  'endpoints-only': 'only seen in its endpoints',
  'out-of-rotation': 'out of rotation',
  unknown: 'not watched',
};

export function headlineOf(receipt: Receipt): string {
  const { result, command, targets } = receipt;
  const [outages, { sent, failed }] = [outageCountOf(targets), requestsOf(targets)];
  const leads = {
    'command-failed': `${command?.program} failed with exit code ${command?.exitCode}${outages > 0 ? `, and ${count(outages, 'outage')}` : ''}`,
    outage: count(outages, 'outage'),
    unmeasured: "Not measured, as the cluster's address never answered",
    'no-outage': 'No outage',
  };
  const totals = sent > 0 ? `${failed} of ${count(sent, 'request')} failed` : 'no request worked';
  const unprobed = targets.filter((one) => timeIn(one, 'endpoints-only') + timeIn(one, 'unknown') > 0).length;
  const caveat = unprobed > 0 ? ` ${count(unprobed, 'target was', 'targets were')} not probed throughout.` : '';
  return `${leads[result]}: ${totals} in ${formatDuration(lengthOf(receipt))}.${caveat}`;
}

export function labelOf({ target, host }: Pick<TargetReceipt, 'target' | 'host'>): string {
  return host ? `apiserver/${host}` : target;
}

export function errorsOf({ errors }: Outage): string[] {
  return errors.map((one) => (one.count > 1 ? `${one.text} (${one.count} times)` : one.text));
}

export function outagesOf({ targets }: Receipt): (Outage & { target: string })[] {
  return targets
    .flatMap((one) => one.outages.map((outage) => ({ target: labelOf(one), ...outage })))
    .sort((a, b) => compare(a.from, b.from));
}

/** What is set apart from the counts, or missing from them, each as a sentence. */
export function remarksOn({ targets, gaps }: Receipt): string[] {
  const remarks: string[] = [];
  for (const { failingAtStart, outagesLeftOut, retried, ...one } of targets) {
    const name = labelOf(one);
    const until = failingAtStart?.until ? `until ${clockOf(failingAtStart.until)}` : 'and never worked';
    if (failingAtStart) remarks.push(`${name} was failing from the start, ${until}: ${failingAtStart.cause}`);
    if (outagesLeftOut > 0) remarks.push(`${name} had ${count(outagesLeftOut, 'more outage')}, counted and not listed`);
    if (retried > 0) remarks.push(`${name} closed ${count(retried, 'kept connection')} cleanly, and each retry worked`);
  }
  for (const [why, alike] of groupBy(targets, ({ notProbed }) => notProbed))
    if (why) remarks.push(`No request through ${listOf(alike.map(labelOf))}: ${why}`);
  return [...remarks, ...gaps.map((gap) => `Missing: ${gap}`)];
}

/** The time in which it got no request, by state. */
export function unprobedOf(target: TargetReceipt): string {
  const states = (['endpoints-only', 'out-of-rotation', 'unknown'] as const).filter((one) => timeIn(target, one) > 0);
  if (target.periods.length === 1) return states.map((state) => STATES[state]).join();
  return states.map((state) => `${formatDuration(timeIn(target, state))} ${STATES[state]}`).join(', ');
}

export function clockOf(time: string): string {
  return time.slice(11, 19);
}

export function receiptText(screen: Screen, receipt: Receipt): string[] {
  const { targets } = receipt;
  const cell = (counts: Counts | undefined): Cell =>
    counts?.sent ? { text: `${counts.failed} of ${counts.sent}`, colour: counts.failed > 0 ? 'red' : undefined } : '';
  const shown = targets.filter(
    ({ outages, connections }) => outages.length > 0 || connections || targets.length <= MOST_QUIET_ROWS,
  );
  const rows = shown.map((one): Cell[] => [
    labelOf(one),
    cell(one.connections?.new),
    cell(one.connections?.reused),
    one.outages.length > 0 ? formatDuration(one.outages.reduce((sum, outage) => sum + lengthOf(outage), 0)) : '',
    { text: unprobedOf(one), colour: 'yellow' },
  ]);
  const remarks = remarksOn(receipt);
  return [
    screen.paint(receipt.result === 'no-outage' ? 'green' : 'red', headlineOf(receipt)),
    '',
    ...screen.table(['TARGET', 'FAILED, NEW CONNECTIONS', 'FAILED, REUSED', 'OUT FOR', 'NOT PROBED'], rows),
    ...(shown.length < targets.length
      ? [`${count(targets.length - shown.length, 'more Service')}: only seen in the endpoints, with no outage there.`]
      : []),
    ...outagesOf(receipt).flatMap(({ target, ...outage }) => [
      '',
      `${clockOf(outage.from)} UTC  ${screen.paint('bold', target)}  for ${formatDuration(lengthOf(outage))}`,
      ...errorsOf(outage).flatMap((error) => screen.wrap(error, '  ')),
      ...outage.before.flatMap(({ at, what }) => screen.wrap(what, `  ${clockOf(at)}  `)),
    ]),
    ...(remarks.length > 0 ? ['', screen.paint('bold', 'Not counted')] : []),
    ...remarks.flatMap((remark) => screen.wrap(remark, '  ')),
  ];
}
