import { formatDuration } from '../../base/duration.ts';
import { count, listOf, printable, truncate } from '../../base/text.ts';
import { sleep } from '../../base/waiting.ts';
import type { Watcher } from '../../features/maintenance/index.ts';
import type { ProgressStream } from '../progress.ts';
import { labelOf } from '../text/receipt.ts';

/**
 * Keeps a summary on a terminal until `signal` aborts. While a command has the screen, it goes in the window's title,
 * and the screen gets only a line when an outage begins.
 */
export async function showSummary(
  watcher: Watcher,
  terminal: ProgressStream,
  shared: boolean,
  signal: AbortSignal,
): Promise<void> {
  const start = performance.now();
  // The terminal keeps the old title, and gives it back.
  if (shared) terminal.write('\x1b[22;2t');
  for (let announced: string[] = []; !signal.aborted; await sleep(500, signal)) {
    const { tallies, requests } = watcher;
    const failing = tallies.filter((tally) => tally.failing).map(labelOf);
    const failed = tallies.reduce((sum, tally) => sum + tally.failed, 0);
    const totals = `${formatDuration(performance.now() - start)}: ${count(tallies.length, 'target')}, ${count(requests, 'request')}, ${failed} failed`;
    const line = printable(`watch ${totals}${failing.length > 0 ? `; failing now: ${listOf(failing, 2)}` : ''}`);
    terminal.write(shared ? `\x1b]2;${line}\x07` : `\r\x1b[K${truncate(line, (terminal.columns || 80) - 1)}`);
    const fresh = failing.filter((target) => !announced.includes(target));
    if (shared && fresh.length > 0) terminal.write(`${printable(`watch: failing now: ${listOf(fresh)}`)}\n`);
    announced = failing;
  }
  terminal.write(shared ? '\x1b[23;2t' : '\r\x1b[K');
}
