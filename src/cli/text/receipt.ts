import { formatDuration } from '../../base/duration.ts';
import { compare, count } from '../../base/text.ts';
import { type Counts, lengthOf, type Outage, type Receipt, totalOf } from '../../features/maintenance/index.ts';
import type { Cell, Screen } from './screen.ts';

const MOST_QUIET_ROWS = 20;

export function headlineOf(receipt: Receipt): string {
  const outages = receipt.targets.reduce((sum, one) => sum + one.outages.length + one.outagesLeftOut, 0);
  const { sent, failed } = totalOf(receipt.targets.filter(({ connections }) => connections));
  const totals = `${failed} of ${count(sent, 'request')} failed in ${formatDuration(lengthOf(receipt))}`;
  return `${outages === 0 ? 'No outage' : count(outages, 'outage')}: ${totals}.`;
}

export function outagesOf({ targets }: Receipt): (Outage & { target: string })[] {
  return targets
    .flatMap(({ target, outages }) => outages.map((outage) => ({ target, ...outage })))
    .sort((a, b) => compare(a.from, b.from));
}

/** What is set apart from the counts, or missing from them, each as a sentence. */
export function remarksOn({ targets, gaps }: Receipt): string[] {
  return [
    ...targets.flatMap(({ target, failingAtStart, outagesLeftOut }) => {
      const until = failingAtStart?.until ? `until ${clockOf(failingAtStart.until)}` : 'and never worked';
      return [
        ...(failingAtStart ? [`${target} was failing from the start, ${until}: ${failingAtStart.cause}`] : []),
        ...(outagesLeftOut > 0
          ? [`${target} had ${count(outagesLeftOut, 'more outage')}, counted and not listed`]
          : []),
      ];
    }),
    ...gaps.map((gap) => `Could not follow ${gap}`),
  ];
}

export function clockOf(time: string): string {
  return time.slice(11, 19);
}

export function receiptText(screen: Screen, receipt: Receipt): string[] {
  const { targets } = receipt;
  const failing = targets.some(({ failed }) => failed > 0);
  const cell = (counts: Counts | undefined): Cell =>
    counts ? { text: `${counts.failed} of ${counts.sent}`, colour: counts.failed > 0 ? 'red' : undefined } : '';
  const shown = targets.filter(
    ({ failed, connections }) => failed > 0 || connections || targets.length <= MOST_QUIET_ROWS,
  );
  const rows = shown.map(({ target, connections, outages }): Cell[] => [
    target,
    cell(connections?.new),
    cell(connections?.reused),
    outages.length > 0 ? formatDuration(outages.reduce((sum, one) => sum + lengthOf(one), 0)) : '',
  ]);
  const remarks = remarksOn(receipt);
  return [
    screen.paint(failing ? 'red' : 'green', headlineOf(receipt)),
    '',
    ...screen.table(['TARGET', 'FAILED, NEW CONNECTIONS', 'FAILED, REUSED', 'OUT FOR'], rows),
    ...(shown.length < targets.length
      ? [`${count(targets.length - shown.length, 'Service')} never lost every endpoint.`]
      : []),
    ...outagesOf(receipt).flatMap(({ target, cause, before, ...outage }) => [
      '',
      `${clockOf(outage.from)} UTC  ${screen.paint('bold', target)}  for ${formatDuration(lengthOf(outage))}`,
      ...screen.wrap(cause, '  '),
      ...before.flatMap(({ at, what }) => screen.wrap(what, `  ${clockOf(at)}  `)),
    ]),
    ...(remarks.length > 0 ? ['', screen.paint('bold', 'Not counted')] : []),
    ...remarks.flatMap((remark) => screen.wrap(remark, '  ')),
  ];
}
