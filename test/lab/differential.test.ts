// Random maintenance on a protected and an unprotected copy of an application. SEEDS=1-60 plays more, SEEDS=17 one.
// A seed fixes the steps and their times, but not how the controllers race.
import { expect, test } from 'vitest';
import { comesTrue, createCopy, inBothArms, startComparisonLab } from '../support/comparison.ts';
import { Player, sequenceOf } from '../support/differential.ts';

/** Between them these have every kind of step, and an only pod under each budget that can spare none. */
const USUAL_SEEDS = '7-12';
const SIDE_BY_SIDE = 6;
const WHOLE_WITHIN_MS = 10_000;

function batchesOf(list) {
  const seeds = list.split(',').flatMap((range) => {
    const [, first, last = first] = /^(\d+)(?:-(\d+))?$/.exec(range) ?? [];
    if (!(Number(first) <= Number(last))) throw new Error(`SEEDS has "${range}". Give seeds or ranges, as in 3,10-60.`);
    return Array.from({ length: last - first + 1 }, (_, index) => Number(first) + index);
  });
  const batches = [];
  while (seeds.length > 0) batches.push(seeds.splice(0, SIDE_BY_SIDE));
  return batches;
}

/** Kills the guard and starts it again, unless that is happening already. */
function restarter(guard) {
  let underWay;
  return {
    restart: () => (underWay ??= guard.restart().finally(() => (underWay = undefined))),
    done: () => underWay,
  };
}

async function outcomeOf(players) {
  const { unguarded, guarded } = players;
  await inBothArms((arm) => players[arm].finish());
  await unguarded.copy.untilWhole();
  const whole = await comesTrue(() => guarded.copy.isWhole(), WHOLE_WITHIN_MS);
  return {
    whole: whole || guarded.copy.describe(),
    leftovers: whole ? [] : guarded.copy.leftovers(),
    // The unguarded copy's would show that the check asks for more than Kubernetes gives.
    breaches: await inBothArms((arm) => [...players[arm].check.breaches]),
    drainErrors: guarded.drainErrors,
  };
}

for (const seeds of batchesOf(process.env.SEEDS ?? USUAL_SEEDS)) {
  test(`the guarded copy keeps its budget and ends whole and clean, with seeds ${seeds.join(', ')}`, async ({
    onTestFinished,
  }) => {
    const { lab, guard, observer } = await startComparisonLab();
    onTestFinished(() => lab.stop());
    const { restart, done } = restarter(guard);
    const games = await Promise.all(
      seeds.map(async (seed) => {
        const { replicas, budget, steps } = sequenceOf(seed);
        const players = await inBothArms(async (arm) => {
          const copy = await createCopy(observer, `seed-${seed}`, arm, { budget });
          return new Player(observer, await copy.start(replicas), restart);
        });
        return { seed, steps, players };
      }),
    );
    await Promise.all(games.map(({ steps, players }) => inBothArms((arm) => players[arm].play(steps))));
    await done();
    const outcomes = await Promise.all(games.map(({ players }) => outcomeOf(players)));

    for (const [index, { seed }] of games.entries()) {
      expect.soft(outcomes[index], `seed ${seed}: ${JSON.stringify(sequenceOf(seed))}`).toEqual({
        whole: true,
        leftovers: [],
        breaches: { unguarded: [], guarded: [] },
        drainErrors: [],
      });
    }
    expect(guard.audit(), 'the guard took part').toContainEqual(expect.objectContaining({ action: 'withdraw' }));
  });
}
