import { InputError } from '../../base/errors.ts';
import { stopSignal, untilStopped } from '../../base/signals.ts';
import type { OpenFlags } from '../../engine/cluster/cluster.ts';
import { openLive } from '../../engine/cluster/live.ts';
import type { Features } from '../../engine/features.ts';
import { parseUrl, type Receipt, type Watcher } from '../../features/maintenance/index.ts';
import { note, type OutputFlags, printJson } from '../output.ts';
import { receiptText } from '../text/receipt.ts';
import { Screen } from '../text/screen.ts';
import { runChild } from '../watch/child.ts';
import { showSummary } from '../watch/summary.ts';
import { exitCodeOf, watched } from '../watch/watched.ts';

interface Flags extends OpenFlags, OutputFlags {
  url?: string[];
  report?: string[];
  probe?: boolean;
  image?: string;
}

export async function run(words: string[], flags: Flags, features: Features): Promise<number> {
  const { url = [], report: reports = [], image } = flags;
  const probe = flags.probe ? 'required' : 'off';
  if (image !== undefined && !flags.probe) throw new InputError('--image is only for --probe');
  const urls = url.map(parseUrl);
  const cluster = await openLive(flags, features, note);
  try {
    const receipt = await watched(cluster, { urls, reports, probe, image }, (watcher) => attend(watcher, words));
    show(receipt, flags);
    return exitCodeOf(receipt);
  } finally {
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
