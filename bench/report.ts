import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { REPOSITORY } from '../lab/index.ts';
import { figure, median, ratios } from './stats.ts';

export interface Target {
  target: string;
  measured: string;
  met: boolean;
}

export interface Result {
  /** Each a header row, then the others. */
  tables: string[][][];
  targets: Target[];
}

const PAGE = join(REPOSITORY, 'docs', 'contributing', 'figures.md');

/** The median of the rounds' ratios, held to a bound. */
export function atMost(target: string, samples: number[], beside: number[], most: number): Target {
  const ratio = median(ratios(samples, beside));
  return { target: `${target} at most ${most}×`, measured: `${figure(ratio, 1)}×`, met: ratio <= most };
}

export function render({ tables, targets }: Result): string {
  const verdicts = targets.map(({ target, measured, met }) => [target, measured, met ? 'met' : '**missed**']);
  return [...tables, [['Target', 'Measured', 'Result'], ...verdicts]].map(table).join('\n\n');
}

/** Puts the tables between a measure's two markers, if the page has them. The method is written by hand. */
export function publish(name: string, result: Result): void {
  const [open, close] = [`<!-- bench:${name} -->`, `<!-- /bench:${name} -->`];
  const page = readFileSync(PAGE, 'utf8');
  if (!page.includes(open) || !page.includes(close)) return;
  writeFileSync(
    PAGE,
    `${page.slice(0, page.indexOf(open))}${open}\n\n${result.tables.map(table).join('\n\n')}\n\n${page.slice(page.indexOf(close))}`,
  );
}

function table([header = [], ...rows]: string[][]): string {
  return [header, header.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}
