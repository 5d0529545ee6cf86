// The receipt as one page that needs nothing else, and runs no script.
import escapeHtml from 'escape-html';
import { formatDuration } from '../../base/duration.ts';
import { printable, truncate } from '../../base/text.ts';
import { type Counts, lengthOf, type Receipt, type TargetReceipt, timeOf } from '../../features/maintenance/index.ts';
import { clockOf, errorsOf, headlineOf, labelOf, outagesOf, remarksOn, STATES, unprobedOf } from '../text/receipt.ts';

const [WIDTH, LABELS, ROW, AXIS] = [960, 330, 22, 28];
const COLOURS = { down: '#c62828', apart: '#d5d8dc', text: '#1f2328', faint: '#59636e' };
const FILLS = { probed: '#8fd19e', 'endpoints-only': '#cfe2f7', 'out-of-rotation': '#8c959f', unknown: '#fbe7a1' };

const STYLE = `
  body { font: 15px/1.5 system-ui, sans-serif; color: ${COLOURS.text}; max-width: ${WIDTH}px; margin: 2rem auto; padding: 0 1rem; }
  svg { width: 100%; height: auto; }
  table { border-collapse: collapse; width: 100%; }
  th, td { text-align: left; vertical-align: top; padding: .3rem .8rem .3rem 0; border-top: 1px solid ${COLOURS.apart}; }
  td { overflow-wrap: anywhere; min-width: 5em; }
  .failed { color: ${COLOURS.down}; }`;

/** Markup. Whatever else is put into it is text. */
class Html {
  constructor(readonly source: string) {}
}

type Part = string | number | Html | Part[];

function markup(strings: TemplateStringsArray, ...parts: Part[]): Html {
  const sourceOf = (part: Part): string => {
    if (Array.isArray(part)) return part.map(sourceOf).join('');
    return part instanceof Html ? part.source : escapeHtml(printable(String(part)));
  };
  return new Html(String.raw({ raw: strings }, ...parts.map(sourceOf)));
}

export function pageOf(receipt: Receipt): string {
  const { cluster, from, command, targets, happenings } = receipt;
  const cell = (counts: Counts | undefined): Part =>
    counts?.sent
      ? markup`<span class="${counts.failed > 0 ? 'failed' : ''}">${counts.failed} of ${counts.sent}</span>`
      : '';
  const ran = command ? markup` <code>${command.program}</code> exited ${command.exitCode}.` : '';
  const outages = outagesOf(receipt).map((outage) => [
    clockOf(outage.from),
    formatDuration(lengthOf(outage)),
    markup`<b>${outage.target}</b>${errorsOf(outage).map((error) => markup`<br>${error}`)}`,
    outage.before.map(({ at, what }) => markup`${clockOf(at)} ${what}<br>`),
  ]);
  const requests = targets.map((one) => [
    labelOf(one),
    cell(one.connections?.new),
    cell(one.connections?.reused),
    unprobedOf(one),
  ]);
  return markup`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>${cluster}: maintenance receipt</title>
<style>${new Html(STYLE)}</style>
<h1>${headlineOf(receipt)}</h1>
<p>${cluster}, from ${from.slice(0, 10)} ${clockOf(from)} UTC.${ran}</p>
${timelineOf(receipt)}
${section('Outages', ['From', 'For', 'Target', 'Just before'], outages)}
${section('Requests', ['Target', 'Failed on new connections', 'Failed on reused connections', 'Not probed'], requests)}
${section(
  'Not counted',
  [],
  remarksOn(receipt).map((remark) => [remark]),
)}
${section(
  'What happened',
  [],
  happenings.map(({ at, what }) => [clockOf(at), what]),
)}
</html>
`.source;
}

function section(title: string, headings: string[], rows: Part[][]): Part {
  if (rows.length === 0) return '';
  const body = rows.map((cells) => markup`<tr>${cells.map((one) => markup`<td>${one}</td>`)}</tr>\n`);
  return markup`<h2>${title}</h2>\n<table><tr>${headings.map((one) => markup`<th>${one}</th>`)}</tr>\n${body}</table>`;
}

/** A row for each target, under one for what happened. */
function timelineOf(receipt: Receipt): Html {
  const { targets, happenings } = receipt;
  const [start, span] = [Date.parse(receipt.from), Math.max(1, lengthOf(receipt))];
  const x = (time: string): number => Math.round(LABELS + ((Date.parse(time) - start) / span) * (WIDTH - LABELS - 4));
  const y = (row: number): number => AXIS + row * ROW;
  const label = (row: number, text: string): Html =>
    markup`<text x="4" y="${y(row) + 12}" fill="${COLOURS.text}">${truncate(text, 48)}</text>`;
  const bar = (row: number, from: string, to: string, colour: string, title: string): Html =>
    markup`<rect x="${x(from)}" y="${y(row)}" width="${Math.max(2, x(to) - x(from))}" height="${ROW - 6}" fill="${colour}"><title>${title}</title></rect>`;
  const rowOf = ({ periods, outages, ...target }: TargetReceipt, index: number): Part => [
    label(index + 1, labelOf(target)),
    periods.map(({ from, to, state }) => bar(index + 1, from, to, FILLS[state], STATES[state])),
    outages.map((one) =>
      bar(index + 1, one.from, one.to, COLOURS.down, `${formatDuration(lengthOf(one))}: ${one.cause}`),
    ),
  ];
  const axis = (['start', 'middle', 'middle', 'middle', 'end'] as const).map((anchor, index) => {
    const time = timeOf(start + (span * index) / 4);
    return markup`<text x="${x(time)}" y="16" text-anchor="${anchor}" fill="${COLOURS.faint}">${clockOf(time)}</text>`;
  });
  const marks = happenings.map(({ at, what }) => bar(0, at, at, COLOURS.faint, what));
  const keys = Object.entries(STATES).map(([state, text]) => [FILLS[state as keyof typeof FILLS], text]);
  const legend = [[COLOURS.down, 'failed'], ...keys].map(([fill = '', text = ''], index) => {
    const [left, top] = [4 + index * 190, y(targets.length + 1) + 6];
    return markup`<rect x="${left}" y="${top}" width="12" height="12" fill="${fill}"/><text x="${left + 16}" y="${top + 11}" fill="${COLOURS.faint}">${text}</text>`;
  });
  const height = y(targets.length + 2) + 4;
  return markup`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${height}" font-family="system-ui, sans-serif" font-size="13" role="img" aria-label="${headlineOf(receipt)}">
<rect width="${WIDTH}" height="${height}" fill="white"/>${axis}${label(0, 'Changes in the cluster')}${marks}
${targets.map(rowOf)}${legend}</svg>`;
}
