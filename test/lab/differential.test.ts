// Random maintenance on a protected and an unprotected copy of an application. SEEDS=1-60 plays more, SEEDS=17 one.
// A seed fixes the steps and their times, but not how the controllers race.
import { expect, test } from 'vitest';
import { comesTrue, createCopy, inBothArms, startComparisonLab } from '../support/comparison.ts';
import { Player, sequenceOf } from '../support/differential.ts';
import { compareRounds, roundsOf, shapeOf } from '../support/rounds.ts';

/** Between them these have every shape and kind of step, and an only pod under a budget that can spare none. */
const USUAL_SEEDS = '7-14';
const SIDE_BY_SIDE = 8;
/** A slow caller's hold has to lapse first. */
const WHOLE_WITHIN_MS = 60_000;
const CONFIG = { pods: { sleep: '2s', putBackAfter: '15s' } };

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
  const title = `the guarded copy never has fewer backends, keeps its budget and ends whole, with seeds ${seeds.join(', ')}`;
  test(title, { timeout: 480_000 }, async ({ onTestFinished }) => {
    const { lab, guard, observer } = await startComparisonLab(CONFIG);
    onTestFinished(() => lab.stop());
    const { restart, done } = restarter(guard);
    const games = await Promise.all(
      seeds.map(async (seed) => {
        const copies = await inBothArms(async (arm) =>
          (await createCopy(observer, `seed-${seed}`, arm, shapeOf(seed))).start(2),
        );
        const worse = await compareRounds(observer, copies, roundsOf(seed));
        const players = await inBothArms((arm) => new Player(observer, copies[arm], restart));
        await inBothArms((arm) => players[arm].prepare(sequenceOf(seed)));
        return { seed, worse, players };
      }),
    );
    await Promise.all(games.map(({ seed, players }) => inBothArms((arm) => players[arm].play(sequenceOf(seed).steps))));
    await done();
    const outcomes = await Promise.all(games.map(({ players }) => outcomeOf(players)));

    for (const [index, { seed, worse }] of games.entries()) {
      const what = `seed ${seed}: ${JSON.stringify([shapeOf(seed), sequenceOf(seed)])}`;
      expect.soft({ worse, ...outcomes[index] }, what).toEqual({
        worse: [],
        whole: true,
        leftovers: [],
        breaches: { unguarded: [], guarded: [] },
        drainErrors: [],
      });
    }
    const tookPart = (await guard.metric('kube_interlock_protected_services')) === seeds.length;
    expect(tookPart, 'the guard protects each guarded copy').toBe(true);
  });
}
