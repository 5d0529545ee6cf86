import { type Guard, sleep } from '../lab/index.ts';
import { residentMb, spread } from './stats.ts';

const ROUNDS = 3;
const REST_MS = 10_000;

export interface Starts {
  resting: number[];
  peak: number[];
  readyS: number[];
}

export const STARTS_HEADER = ['Cluster', 'Ready after, s', 'Peak, MiB', '10 s later, MiB'];

/** Each start lists the whole cluster again. */
export async function measureStarts({ replicas: [replica] }: Guard): Promise<Starts> {
  const samples: Starts = { resting: [], peak: [], readyS: [] };
  for (let round = 0; round < ROUNDS; round++) {
    const started = performance.now();
    await replica?.restart();
    samples.readyS.push((performance.now() - started) / 1000);
    await sleep(REST_MS);
    samples.resting.push(residentMb(replica?.pid));
    samples.peak.push(residentMb(replica?.pid, 'VmHWM'));
  }
  return samples;
}

export function startsRow(cluster: string, { readyS, peak, resting }: Starts): string[] {
  return [cluster, spread(readyS, 1), spread(peak), spread(resting)];
}
