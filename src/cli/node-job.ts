import { printable } from '../base/text.ts';
import type { OpenFlags } from '../engine/cluster/cluster.ts';
import { openLive } from '../engine/cluster/live.ts';
import type { Features } from '../engine/features.ts';
import { JobFailure, type JobResult, NodeJob } from '../features/maintenance/index.ts';
import { parseTarget } from '../kube/target.ts';
import { durationFlag } from './flags.ts';
import { note, type OutputFlags, print, printJson } from './output.ts';
import { ProgressLine } from './progress.ts';

export interface JobFlags extends OpenFlags, OutputFlags {
  timeout: string;
}

export interface JobOutput extends JobResult {
  target: string;
  done: boolean;
}

/** Runs `work` on the Node that `args` name, prints how it ended, and resolves with the exit code. */
export async function runNodeJob(
  args: string[],
  flags: JobFlags,
  features: Features,
  work: (job: NodeJob) => Promise<JobResult>,
): Promise<number> {
  const { name } = parseTarget(args, ['Node']);
  const limitMs = durationFlag('--timeout', flags.timeout);
  const cluster = await openLive(flags, features, note);
  const progress = new ProgressLine(process.stderr);
  const target = `node/${name}`;
  let output: JobOutput;
  try {
    const job = await NodeJob.open(cluster, name, { limitMs, onWaiting: (status) => progress.show(status) });
    output = { target, done: true, ...(await work(job)) };
  } catch (error) {
    if (!(error instanceof JobFailure)) throw error;
    output = { target, done: false, message: error.message };
  } finally {
    progress.clear();
    cluster.close();
  }
  const lines = output.message.split('\n');
  if (flags.output === 'json') printJson(output);
  else if (output.done) print(lines.map(printable));
  else lines.forEach(note);
  return output.done ? 0 : 1;
}
