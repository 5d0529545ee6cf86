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

/** The median of the rounds' ratios, held to a bound. */
export function atMost(target: string, samples: number[], beside: number[], most: number): Target {
  const ratio = median(ratios(samples, beside));
  return { target: `${target} at most ${most}×`, measured: `${figure(ratio, 1)}×`, met: ratio <= most };
}

export function render({ tables, targets }: Result): string {
  const verdicts = targets.map(({ target, measured, met }) => [target, measured, met ? 'met' : '**missed**']);
  return [...tables, [['Target', 'Measured', 'Result'], ...verdicts]].map(table).join('\n\n');
}

function table([header = [], ...rows]: string[][]): string {
  return [header, header.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}
