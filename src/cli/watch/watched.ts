import { appendFile, writeFile } from 'node:fs/promises';
import { pino } from 'pino';
import { causeOf, InputError } from '../../base/errors.ts';
import type { LiveCluster } from '../../engine/cluster/live.ts';
import { type Receipt, Watcher } from '../../features/maintenance/index.ts';
import { pageOf } from './page.ts';

interface WatchOptions {
  urls: URL[];
  reports: string[];
  probe: 'required' | 'if-possible' | 'off';
  image?: string;
}

/** Watches the cluster while `work` runs, and saves the receipt. It prints nothing. */
export async function watched(
  cluster: LiveCluster,
  options: WatchOptions,
  work: (watcher: Watcher) => Promise<Receipt['command']>,
): Promise<Receipt> {
  const { client, features, config } = cluster;
  // Now, and not after a night of maintenance.
  for (const file of options.reports) await appendFile(file, '').catch(unwritable(file));
  const watcher = new Watcher({ ...options, client, features, config, log: pino({ enabled: false }) });
  try {
    await watcher.start();
    const command = await work(watcher);
    const receipt = { cluster: cluster.name, command, ...(await watcher.finish()) };
    for (const file of options.reports)
      await save(receipt, file).catch((error: unknown) => receipt.gaps.push(causeOf(error)));
    return receipt;
  } finally {
    watcher.close();
  }
}

export function exitCodeOf({ command, targets }: Receipt): number {
  return command?.exitCode || Number(targets.some(({ failed }) => failed > 0));
}

function save(receipt: Receipt, file: string): Promise<void> {
  const content = /\.html?$/i.test(file) ? pageOf(receipt) : `${JSON.stringify(receipt, undefined, 2)}\n`;
  return writeFile(file, content).catch(unwritable(file));
}

function unwritable(file: string): (error: unknown) => never {
  return (error) => {
    throw new InputError(`cannot write the report ${file}: ${causeOf(error)}`);
  };
}
