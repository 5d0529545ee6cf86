import { Application, type Arm, cordon } from '../../lab/compare/application.ts';
import { type Cost, drainFullNode, restart, scaleDown } from '../../lab/compare/bulk.ts';
import { Observer } from '../../lab/compare/observer.ts';
import { referenceTo, until } from '../../lab/index.ts';
import type { Result, Target } from '../report.ts';
import { inLab } from '../scene.ts';
import { figure, interleave, median, ratios, spread } from '../stats.ts';

const ROUNDS = 3;
const SLEEP_S = 5;
const TITLES = { shrink: 'Scale 1,000 pods to 10', drain: 'Drain 40 pods of 10 Services', restart: 'Restart 100 pods' };
const SIDES = { unguarded: 'Unguarded', asleep: 'preStop sleep', guarded: 'Guarded' };
type Action = keyof typeof TITLES;
type Side = keyof typeof SIDES;
type Round = Record<Action, Cost> & { bystanderSeconds: number };

export function bulk(): Promise<Result> {
  // A kubelet takes 250 pods.
  return inLab({ workers: 5 }, async (lab) => {
    await lab.startGuard();
    const observer = new Observer(lab);
    let played = 0;
    const subject = (side: Side) => (): Promise<Round> => play(observer, side, `${side}-${++played}`);
    const subjects = { unguarded: subject('unguarded'), asleep: subject('asleep'), guarded: subject('guarded') };
    return report(await interleave(ROUNDS, subjects));
  });
}

async function play(observer: Observer, side: Side, namespace: string): Promise<Round> {
  const { lab } = observer;
  const arm: Arm = side === 'guarded' ? 'guarded' : 'unguarded';
  const sleepSeconds = side === 'asleep' ? SLEEP_S : undefined;
  const large = await Application.create(observer, arm, { namespace, sleepSeconds });
  const bystander = await Application.create(observer, 'unguarded', { namespace: `${namespace}-bystander` });
  await Promise.all([large.start(100), bystander.start(1)]);
  const restarted = await restart(observer, large);
  await large.scale(1000);
  await large.untilWhole(300_000);
  const shrink = await scaleDown(observer, large, 10, bystander);
  const drain = await drainFullNode(observer, arm, `${namespace}-drain`, { services: 10, replicas: 4, sleepSeconds });

  // The next round must not count this one's requests.
  for (const deployment of await lab.api.list('Deployment')) {
    await lab.api.patch('Deployment', referenceTo(deployment), { spec: { replicas: 0 } });
  }
  await until('the pods to go', () =>
    [...observer.pods.values()].every((pod) => pod.metadata?.namespace === 'kube-system'),
  );
  for (const node of [`${namespace}-drain-a`, `${namespace}-drain-b`]) await cordon(lab, node);
  return { restart: restarted, shrink, drain, bystanderSeconds: shrink.bystanderSeconds };
}

function report(rounds: Record<Side, Round[]>): Result {
  const sides = Object.keys(SIDES) as Side[];
  const actions = Object.keys(TITLES) as Action[];
  const of = (side: Side, action: Action, key: keyof Cost): number[] => rounds[side].map((round) => round[action][key]);
  const bystander = (side: Side): number[] => rounds[side].map(({ bystanderSeconds }) => bystanderSeconds);
  const excess = (guarded: number[], other: number[]): number =>
    median(guarded.map((seconds, round) => seconds - (other[round] ?? NaN)));
  const longer = (action: Action, than: Side, most: number): Target => {
    const seconds = excess(of('guarded', action, 'seconds'), of(than, action, 'seconds'));
    const target = `${TITLES[action]}: at most ${most} s over "${SIDES[than]}"`;
    return { target, measured: `${figure(seconds, 1)} s`, met: seconds <= most };
  };
  const busier = median(ratios(of('guarded', 'shrink', 'requests'), of('unguarded', 'shrink', 'requests')));
  const delay = excess(bystander('guarded'), bystander('unguarded'));
  const failedOpen = actions
    .flatMap((action) => of('guarded', action, 'failedOpen'))
    .reduce((sum, count) => sum + count);
  return {
    tables: [
      [
        ['', ...Object.values(SIDES)],
        ...actions.flatMap((action) => [
          [`${TITLES[action]}, s`, ...sides.map((side) => spread(of(side, action, 'seconds'), 1))],
          ['… API requests', ...sides.map((side) => spread(of(side, action, 'requests')))],
        ]),
        [
          'Add a pod to an unrelated Deployment during the first, s',
          ...sides.map((side) => spread(bystander(side), 1)),
        ],
      ],
    ],
    targets: [
      longer('shrink', 'unguarded', SLEEP_S),
      { target: `${TITLES.shrink}: at most 1.2× the requests`, measured: `${figure(busier, 2)}×`, met: busier <= 1.2 },
      longer('drain', 'asleep', 2),
      longer('restart', 'asleep', 2),
      { target: 'The unrelated Deployment: delayed by under 2 s', measured: `${figure(delay, 1)} s`, met: delay < 2 },
      { target: 'No review fails open', measured: figure(failedOpen), met: failedOpen === 0 },
    ],
  };
}
