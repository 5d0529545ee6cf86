import { Application, type Arm, ARMS, cordon } from '../../lab/compare/application.ts';
import { type Cost, drainFullNode, restart, scaleDown } from '../../lab/compare/bulk.ts';
import { Observer } from '../../lab/compare/observer.ts';
import { until } from '../../lab/index.ts';
import type { Result, Target } from '../report.ts';
import { inLab } from '../scene.ts';
import { figure, interleave, median, ratios, spread } from '../stats.ts';

const ROUNDS = 3;
const TITLES = { shrink: 'Scale 100 pods to 5', drain: 'Drain 40 pods of 10 Services', restart: 'Restart 100 pods' };
type Action = keyof typeof TITLES;
type Round = Record<Action, Cost> & { bystanderSeconds: number };

export function bulk(): Promise<Result> {
  return inLab({ workers: 3 }, async (lab) => {
    await lab.startGuard();
    const observer = new Observer(lab);
    let played = 0;
    const subject = (arm: Arm) => (): Promise<Round> => play(observer, arm, `${arm}-${++played}`);
    return report(await interleave(ROUNDS, { unguarded: subject('unguarded'), guarded: subject('guarded') }));
  });
}

async function play(observer: Observer, arm: Arm, namespace: string): Promise<Round> {
  const { lab } = observer;
  const large = await Application.create(observer, arm, { namespace });
  const bystander = await Application.create(observer, 'unguarded', { namespace: `${namespace}-bystander` });
  await Promise.all([large.start(100), bystander.start(1)]);
  const restarted = await restart(observer, large);
  const shrink = await scaleDown(observer, large, 5, bystander);
  await Promise.all([large.scale(0), bystander.scale(0)]);
  const drain = await drainFullNode(observer, arm, `${namespace}-drain`, { services: 10, replicas: 4 });

  // A lab has addresses for only so many pods, and the next round must not count this one's requests.
  for (const { metadata } of [...observer.deployments.values()]) {
    await lab.api.patch('Deployment', `${metadata?.namespace}/${metadata?.name}`, { spec: { replicas: 0 } });
  }
  await until('the pods to go', () =>
    [...observer.pods.values()].every((pod) => pod.metadata?.namespace === 'kube-system'),
  );
  for (const node of [`${namespace}-drain-a`, `${namespace}-drain-b`]) await cordon(lab, node);
  return { restart: restarted, shrink, drain, bystanderSeconds: shrink.bystanderSeconds };
}

function report(rounds: Record<Arm, Round[]>): Result {
  const of = (arm: Arm, action: Action, key: keyof Cost): number[] => rounds[arm].map((round) => round[action][key]);
  const bystander = (arm: Arm): number[] => rounds[arm].map(({ bystanderSeconds }) => bystanderSeconds);
  const excess = (guarded: number[], unguarded: number[], factor = 1): number =>
    median(guarded.map((seconds, round) => seconds - factor * (unguarded[round] ?? NaN)));
  const longer = (action: Action, factor: number): Target => {
    const seconds = excess(of('guarded', action, 'seconds'), of('unguarded', action, 'seconds'), factor);
    const basis = factor === 1 ? 'unguarded' : `${factor}× unguarded`;
    return {
      target: `${TITLES[action]}: at most 10 s over ${basis}`,
      measured: `${figure(seconds, 1)} s`,
      met: seconds <= 10,
    };
  };
  const busier = (action: Action): Target => {
    const ratio = median(ratios(of('guarded', action, 'requests'), of('unguarded', action, 'requests')));
    return { target: `${TITLES[action]}: at most 4× the requests`, measured: `${figure(ratio, 1)}×`, met: ratio <= 4 };
  };
  const actions = Object.keys(TITLES) as Action[];
  const delay = excess(bystander('guarded'), bystander('unguarded'));
  const failedOpen = actions
    .flatMap((action) => of('guarded', action, 'failedOpen'))
    .reduce((sum, count) => sum + count);
  return {
    tables: [
      [
        ['', 'Unguarded, s', 'Guarded, s', 'Unguarded, API requests', 'Guarded, API requests'],
        ...actions.map((action) => [
          TITLES[action],
          ...ARMS.map((arm) => spread(of(arm, action, 'seconds'), 1)),
          ...ARMS.map((arm) => spread(of(arm, action, 'requests'))),
        ]),
        [
          'Add a pod to an unrelated Deployment, during the first',
          ...ARMS.map((arm) => spread(bystander(arm), 1)),
          '',
          '',
        ],
      ],
    ],
    targets: [
      longer('shrink', 1),
      busier('shrink'),
      longer('drain', 1),
      busier('drain'),
      longer('restart', 1.5),
      { target: 'The unrelated Deployment: delayed by under 2 s', measured: `${figure(delay, 1)} s`, met: delay < 2 },
      { target: 'No review fails open', measured: figure(failedOpen), met: failedOpen === 0 },
    ],
  };
}
