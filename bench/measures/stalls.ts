import { type Backend, type Lab, sleep, until } from '../../lab/index.ts';
import type { Result } from '../report.ts';
import { guardedApi, inLab } from '../scene.ts';
import { figure, spread } from '../stats.ts';

const STALLS_S = [0, 2, 6, 20];
const ROUNDS = 3;
const SLEEP_S = 5;
/** kubectl drain's pause after a 429. */
const RETRY_S = 5;
const UNPROTECTED = { 'kube-interlock.dev/protect': 'false' };

interface Sample {
  seconds: number;
  failed: number;
}

export function stalls(): Promise<Result> {
  return inLab({ workers: 3 }, async (lab) => {
    await lab.startGuard();
    const plain = (name: string, preStopSeconds?: number): Promise<Backend> =>
      lab.deployAggregatedApi({ name, preStopSeconds, serviceAnnotations: UNPROTECTED });
    const backends = [
      await plain('unguarded'),
      await plain('five', 5),
      await plain('thirty', 30),
      await guardedApi(lab, { name: 'guarded' }),
    ];

    const pending = new Map<number, Promise<Sample>[][]>();
    for (const stall of STALLS_S) {
      const rounds = [];
      for (let round = 0; round < ROUNDS; round++) rounds.push(await evictAll(lab, backends, stall));
      pending.set(stall, rounds);
    }
    const rows: string[][] = [];
    const guarded = new Map<number, Sample[]>();
    for (const [stall, rounds] of pending) {
      const columns = await Promise.all(
        backends.map((_, index) => Promise.all(rounds.flatMap((round) => round[index] ?? []))),
      );
      guarded.set(stall, columns.at(-1) ?? []);
      rows.push([
        `${stall} s`,
        ...columns.map(
          (all) =>
            `${spread(
              all.map(({ seconds }) => seconds),
              1,
            )} s; ${spread(all.map(({ failed }) => failed))} failed`,
        ),
      ]);
    }
    const failed = [...guarded.values()].flat().reduce((sum, sample) => sum + sample.failed, 0);
    const slowest = Math.max(...[...guarded.values()].flat().map(({ seconds }) => seconds));
    return {
      tables: [[['Stall', 'Unguarded', 'preStop 5 s', 'preStop 30 s', 'kube-interlock'], ...rows]],
      targets: [
        { target: '0 failures at every stall', measured: figure(failed), met: failed === 0 },
        {
          target: `never a second slower than the sleep (${SLEEP_S} s)`,
          measured: `at worst ${figure(slowest, 1)} s`,
          met: slowest <= SLEEP_S + 1,
        },
      ],
    };
  });
}

/** One pod of each backend, in the same stall. A pod that is unrouted may go on sleeping through the next round. */
async function evictAll(lab: Lab, backends: Backend[], stall: number): Promise<Promise<Sample>[]> {
  const victims = await Promise.all(
    backends.map(async (backend) => ({ backend, name: (await backend.routed())[0] ?? '' })),
  );
  const loads = backends.map((backend) => backend.load({ rate: 25 }));
  await sleep(500);
  const started = performance.now();
  const stalled = stall > 0 ? lab.stallEndpoints(stall * 1000) : undefined;
  const removals = victims.map(({ backend, name }) => {
    const pod = `${backend.namespace}/${name}`;
    const evicted = (async () => {
      while ((await lab.api.evict(pod)).status === 429) await sleep(RETRY_S * 1000);
    })();
    const seconds = evicted.then(async () => {
      while (await lab.api.get('Pod', pod)) await sleep(50);
      return (performance.now() - started) / 1000;
    });
    const replaced = evicted.then(() =>
      until(`a replacement for ${pod}`, async () => {
        const routed = await backend.routed();
        return routed.length === 2 && !routed.includes(name);
      }),
    );
    return { seconds, replaced };
  });
  await Promise.all([stalled, ...removals.map(({ replaced }) => replaced)]);
  await sleep(1000);
  const results = await Promise.all(loads.map((load) => load.stop()));
  return removals.map(async ({ seconds }, index) => ({
    seconds: await seconds,
    failed: results[index]?.failed ?? NaN,
  }));
}
