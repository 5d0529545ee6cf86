// The differential test's first part: one action at a time on both copies, comparing their backends while it runs.
import fc from 'fast-check';
import { cordon } from '../../lab/compare/application.ts';
import { outputOf, referenceTo, sleep, until } from '../../lab/index.ts';
import { inBothArms } from './comparison.ts';

/** Longer than a withdrawal lasts unasked. */
export const SLOW_CALLER_MS = 12_000;

/** A new pod takes a moment, so that a gap is there to be seen in every run. */
const usual = { readyAfterMs: 1000 };
const SHAPES = [
  { ...usual, ownHook: true },
  { ...usual, ownHook: true, secondService: 'Local' },
  { ...usual, strategy: { type: 'Recreate' }, secondService: 'Cluster' },
  { ...usual, kind: 'StatefulSet' },
  { ...usual, kind: 'DaemonSet', secondService: 'Local' },
  { ...usual, kind: 'Job' },
  // Too slow for a replacement to be ready within one review.
  { readyAfterMs: 4500 },
  usual,
];

export const shapeOf = (seed) => SHAPES[seed % SHAPES.length];

const ACTIONS = {
  scale: async (_, copy, replicas) => {
    await copy.scale(replicas);
    return [];
  },
  restart: async (_, copy) => {
    await copy.restart();
    return [];
  },
  delete: async (lab, copy) => {
    const [pod] = copy.serving();
    outputOf(await lab.kubectl(['-n', copy.namespace, 'delete', 'pod', pod.metadata.name, '--wait=false']));
    return [pod];
  },
  drain: async (lab, copy) => {
    const node = copy.serving()[0].spec.nodeName;
    const pods = copy.serving().filter(({ spec }) => spec.nodeName === node && copy.shape.kind !== 'DaemonSet');
    outputOf(await lab.kubectl(['drain', node, '--ignore-daemonsets', '--timeout=60s']));
    await cordon(lab, node, false);
    return pods;
  },
  evictSlowly: async (lab, copy) => {
    const [pod] = copy.serving();
    for (let tries = 1; (await lab.api.evict(referenceTo(pod))).status === 429; tries++) {
      if (tries === 4) throw new Error(`A slow caller never gets ${referenceTo(pod)}.`);
      await sleep(SLOW_CALLER_MS);
    }
    return [pod];
  },
};

/** Every action with two replicas, and then with one, in a random order. */
export function roundsOf(seed) {
  const shuffled = fc.shuffledSubarray(['restart', 'delete', 'drain', 'evictSlowly'], { minLength: 4 });
  const [withTwo, withOne] = fc.sample(shuffled, { seed, numRuns: 2, unbiased: true });
  return [...withTwo.map((name) => [name]), ['scale', 1], ...withOne.map((name) => [name])];
}

/** Plays one action, which resolves with the pods that it named, until the copy is whole again. */
async function playRound(observer, copy, [name, value]) {
  const before = copy.serving().length;
  const seen = { least: before, versions: 1, stranded: 0 };
  const look = () => {
    seen.least = Math.min(seen.least, copy.serving().length);
    seen.versions = Math.max(seen.versions, copy.versionsRunning());
    seen.stranded = Math.max(seen.stranded, copy.strandedNodes().length);
  };
  observer.on(copy.namespace, look);
  try {
    const named = await ACTIONS[name](observer.lab, copy, value);
    await until('the pods to go', () => named.every(({ metadata }) => !observer.pods.has(metadata.uid)), 60_000);
    await copy.untilWhole(90_000);
    // The copies' pods may be spread differently, so a drain need not name as many in both.
    return { ...seen, lostBesides: Math.max(0, before - seen.least - named.length) };
  } finally {
    observer.off(copy.namespace, look);
  }
}

/** Resolves with each way in which the guarded copy did worse than the other, or than the guard promises. */
export async function compareRounds(observer, copies, rounds) {
  const { kind, strategy, secondService } = copies.guarded.shape;
  const isRecreated = strategy?.type === 'Recreate';
  const worse = [];
  for (const round of rounds) {
    const { unguarded, guarded } = await inBothArms((arm) => playRound(observer, copies[arm], round));
    const promisesBackend = kind === 'Deployment' && !isRecreated && ['drain', 'evictSlowly'].includes(round[0]);
    const faults = {
      'lost more backends': guarded.lostBesides > unguarded.lostBesides,
      'was left with no backend': promisesBackend && guarded.least === 0,
      'ran two versions at once': isRecreated && guarded.versions > unguarded.versions,
      "dropped a Node's local traffic": secondService === 'Local' && guarded.stranded > unguarded.stranded,
    };
    for (const [fault, found] of Object.entries(faults)) {
      if (found) worse.push(`${fault} in ${round.join(' ')}: ${JSON.stringify({ unguarded, guarded })}`);
    }
  }
  return worse;
}
