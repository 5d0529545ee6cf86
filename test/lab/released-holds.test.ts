// The fixture holds four pods as release 0.1.0 left them in the middle of a removal.
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { Application } from '../../lab/compare/application.ts';
import { Observer } from '../../lab/compare/observer.ts';
import { referenceTo, until } from '../../lab/index.ts';
import { startLabForTest } from '../support/lab.ts';
import { GATE, HOLD, holdOn, MANAGED } from '../support/pod-lab.ts';

const SAMPLES = JSON.parse(readFileSync(new URL('../fixtures/holds-v1.json', import.meta.url), 'utf8'));

/** Gives a live pod the sample's marks. Only what names the pod and its ReplicaSet is changed, and the times. */
async function markAs(lab, pod, sample) {
  const { uid, labels, ownerReferences } = pod.metadata;
  const hold = { ...holdOn(sample), uid };
  const taken = Object.keys(hold.removedLabels);
  hold.removedLabels = Object.fromEntries(taken.map((key) => [key, labels[key]]));
  hold.owner &&= { name: ownerReferences[0].name, uid: ownerReferences[0].uid };
  for (const time of ['since', 'requestedAt', 'unroutedAt']) hold[time] &&= new Date().toISOString();
  const metadata = {
    labels: { [MANAGED]: sample.metadata.labels[MANAGED], ...Object.fromEntries(taken.map((key) => [key, null])) },
    annotations: { [HOLD]: JSON.stringify(hold) },
  };
  await lab.api.patch('Pod', referenceTo(pod), { metadata });
  const conditions = sample.status.conditions.filter(({ type }) => type === GATE);
  if (conditions.length === 0) return;
  await lab.api.patch(
    'Pod',
    referenceTo(pod),
    { status: { conditions } },
    { type: 'strategic-merge', subresource: 'status' },
  );
}

test('after an upgrade, each hold of the earlier release is finished or put back', async () => {
  const lab = await startLabForTest();
  const observer = new Observer(lab);
  const create = (namespace) => Application.create(observer, 'guarded', { namespace });
  const [label, finish] = [await create('label'), await create('finish')];
  for (const ungated of [label, finish]) await ungated.scale(2).then(() => ungated.untilWhole());
  const guard = await lab.startGuard({ config: { pods: { putBackAfter: '5s' } } });
  const [gate, detached] = [await (await create('gate')).start(2), await (await create('detached')).start(1)];
  const applications = { gate, label, detached, finish };
  expect(Object.keys(applications)).toEqual(Object.keys(SAMPLES));

  await guard.stop();
  const held = {};
  for (const [name, application] of Object.entries(applications)) {
    [held[name]] = application.pods();
    await markAs(lab, held[name], SAMPLES[name]);
    await until('the hold to show', () => application.leftovers().length > 0);
  }
  await finish.scale(1);
  await guard.restart();

  await Promise.all(Object.values(applications).map((application) => application.untilWhole(30_000)));
  expect(observer.pods.has(held.gate.metadata.uid), 'the gated pod was put back').toBe(true);
  expect(observer.pods.has(held.finish.metadata.uid), 'the surplus pod was deleted').toBe(false);
  expect(detached.leastServing).toBe(1);
});
