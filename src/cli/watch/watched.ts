import { appendFile, writeFile } from 'node:fs/promises';
import { pino } from 'pino';
import { causeOf, InputError } from '../../base/errors.ts';
import type { LiveCluster } from '../../engine/cluster/live.ts';
import { type Receipt, Watcher, type WatcherOptions } from '../../features/maintenance/index.ts';
import { pageOf } from './page.ts';

type WatchOptions = Pick<WatcherOptions, 'urls' | 'probe' | 'image'> & { reports: string[] };

const SIGNALS = ['SIGINT', 'SIGQUIT', 'SIGTERM', 'SIGHUP'] as const;

/** Watches the cluster while `work` runs, and saves the receipt. It prints nothing. */
export async function watched(
  cluster: LiveCluster,
  options: WatchOptions,
  work: (watcher: Watcher) => Promise<Receipt['command']>,
): Promise<Receipt> {
  const { client, features, config, defaultNamespace } = cluster;
  // Now, and not after a night of maintenance.
  for (const file of options.reports) await appendFile(file, '').catch(unwritable(file));
  const watcher = new Watcher({
    ...options,
    client,
    features,
    config,
    defaultNamespace,
    log: pino({ enabled: false }),
  });
  // A signal that nothing else handles still ends the process, but only once the probe is gone.
  const onSignal = (signal: NodeJS.Signals): void => {
    if (process.listenerCount(signal) > 1) return;
    process.off(signal, onSignal);
    dying = watcher.close().then(() => process.kill(process.pid, signal));
  };
  let dying: Promise<unknown> | undefined;
  for (const signal of SIGNALS) process.prependListener(signal, onSignal);
  try {
    await watcher.start();
    await dying;
    const command = await work(watcher);
    const receipt = { cluster: cluster.name, ...(await watcher.finish(command)) };
    for (const file of options.reports)
      await save(receipt, file).catch((error: unknown) => receipt.gaps.push(causeOf(error)));
    return receipt;
  } finally {
    await Promise.all([watcher.close(), dying]);
    for (const signal of SIGNALS) process.off(signal, onSignal);
  }
}

export function exitCodeOf({ command, result }: Receipt): number {
  return command?.exitCode || Number(result !== 'no-outage');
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
