import { appendFile, writeFile } from 'node:fs/promises';
import { pino } from 'pino';
import { causeOf, InputError } from '../../base/errors.ts';
import { stopSignal, untilStopped } from '../../base/signals.ts';
import type { OpenFlags } from '../../engine/cluster/cluster.ts';
import { openLive } from '../../engine/cluster/live.ts';
import type { Features } from '../../engine/features.ts';
import { parseUrl, type Receipt, Watcher } from '../../features/maintenance/index.ts';
import { note, type OutputFlags, printJson } from '../output.ts';
import { receiptText } from '../text/receipt.ts';
import { Screen } from '../text/screen.ts';
import { runChild } from '../watch/child.ts';
import { pageOf } from '../watch/page.ts';
import { showSummary } from '../watch/summary.ts';

interface Flags extends OpenFlags, OutputFlags {
  url?: string[];
  report?: string[];
}

export async function run(words: string[], flags: Flags, features: Features): Promise<number> {
  const { url = [], report = [] } = flags;
  const urls = url.map(parseUrl);
  const cluster = await openLive(flags, features, note);
  const { client, config } = cluster;
  let watcher: Watcher | undefined;
  try {
    // Now, and not after a night of maintenance.
    for (const file of report) await appendFile(file, '').catch(unwritable(file));
    watcher = new Watcher({ client, features, urls, config, log: pino({ enabled: false }) });
    await watcher.start();
    const command = await attend(watcher, words);
    const receipt = { cluster: cluster.name, command, ...(await watcher.finish()) };
    show(receipt, flags);
    for (const file of report) await save(receipt, file).catch((error: unknown) => note(causeOf(error)));
    return command?.exitCode || Number(receipt.targets.some(({ failed }) => failed > 0));
  } finally {
    watcher?.close();
    cluster.close();
  }
}

/** Resolves once the command has ended or, without one, at Ctrl-C. */
async function attend(watcher: Watcher, words: string[]): Promise<Receipt['command']> {
  const over = new AbortController();
  const stopping = words.length === 0 ? stopSignal() : undefined;
  if (stopping) note('Watching. Ctrl-C ends it, and prints the receipt.');
  const summary = process.stderr.isTTY ? showSummary(watcher, process.stderr, !stopping, over.signal) : undefined;
  try {
    if (!stopping) return { program: words[0] ?? '', exitCode: await runChild(words) };
    await untilStopped(stopping);
    return undefined;
  } finally {
    over.abort();
    await summary;
  }
}

/** A command's standard output is its own, unless JSON was asked for. */
function show(receipt: Receipt, { output }: Flags): void {
  if (output === 'json') return printJson(receipt);
  const stream = receipt.command ? process.stderr : process.stdout;
  stream.write(`${receiptText(new Screen(stream), receipt).join('\n')}\n`);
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
