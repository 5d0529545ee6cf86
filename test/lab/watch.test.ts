import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { referenceTo, sleep, startLab, until } from '../../lab/index.ts';
import { expectSchema } from '../support/schemas.ts';

let lab, api;
beforeAll(async () => {
  lab = await startLab({ workers: 2 });
  api = await lab.deployAggregatedApi({ name: 'api' });
});
afterAll(() => lab?.stop());

const API = 'apiservice/v1.api.api.lab.test';

/** Runs `during` as the command's work, and returns how `watch` ended, with its report. */
async function watched(during, ...flags) {
  const [report, started, over] = ['json', 'started', 'over'].map((end) =>
    lab.site.path(`${crypto.randomUUID()}.${end}`),
  );
  const command = ['sh', '-c', 'echo >"$0"; until [ -e "$1" ]; do sleep 0.1; done', started, over];
  const running = lab.interlock(['watch', '--report', report, ...flags, '--', ...command]);
  await until('the command to start', () => readFileSync(started, 'utf8'));
  await during().finally(() => lab.site.write(over.split('/').at(-1), ''));
  const result = await running;
  const receipt = expectSchema('watch', JSON.parse(readFileSync(report, 'utf8')));
  return { ...result, receipt, of: (name) => receipt.targets.find(({ target }) => target === name) };
}

test("a command keeps its words, input, output and exit code, and a quiet cluster's receipt is clean", async () => {
  const command = ['sh', '-c', 'cat; echo "$@"; exit 7', 'sh', '--wait', '-o', 'json'];
  const result = await lab.interlock(['watch', '--', ...command], { input: 'in\n' });
  expect(result).toMatchObject({
    code: 7,
    stdout: 'in\n--wait -o json\n',
    stderr: expect.stringMatching(/^sh failed with exit code 7: 0 of/),
  });
  for (const target of [API, 'service/api/api', 'apiserver/cp-1']) expect(result.stderr).toContain(target);
});

test('a signal reaches the command, and one that cannot be run or reported is bad usage', async () => {
  const command = ['sh', '-c', 'trap "exit 9" TERM; kill $PPID; while :; do sleep 0.1; done'];
  expect(await lab.interlock(['watch', '--', ...command])).toMatchObject({ code: 9 });
  expect(await lab.interlock(['watch', '--', 'no-such-program'])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('cannot run'),
  });
  expect(await lab.interlock(['watch', '--report', '/nonexistent/a.json', '--', 'echo', 'ran'])).toMatchObject({
    code: 2,
    stdout: '',
  });
});

test('a probe with no image is refused before the command runs', async () => {
  expect(await lab.interlock(['watch', '--probe', '--', 'echo', 'ran'])).toMatchObject({
    code: 2,
    stdout: '',
    stderr: expect.stringContaining('Pass --image'),
  });
});

test('an unguarded eviction is an outage with its cause, and what never worked is set apart', async () => {
  const server = createServer((request, response) => response.writeHead(request.url === '/up' ? 200 : 503).end());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const [up, down] = ['up', 'down'].map((path) => `http://127.0.0.1:${server.address().port}/${path}`);
  const [pod] = await api.pods();
  const evict = async () => {
    await Promise.all([lab.stallEndpoints(3000), sleep(300).then(() => lab.api.evict(referenceTo(pod)))]);
    await api.untilSettled();
  };

  const { code, of } = await watched(evict, '--url', up, '--url', down);

  expect(code).toBe(1);
  expect(of(API).outages[0].before).toContainEqual(
    expect.objectContaining({ what: expect.stringContaining(pod.metadata.name) }),
  );
  expect(of(API).connections.new.failed).toBeGreaterThan(0);
  expect(of(up)).toMatchObject({ failed: 0, outages: [] });
  expect(of(down)).toMatchObject({ failed: 0, outages: [], failingAtStart: { cause: 'answered 503' } });
});

test('status shows the mode, what is protected and what is held, and the guarded eviction leaves a clean receipt', async () => {
  const guard = await lab.startGuard({ config: { rules: { 'api-address': 'warn' } } });
  const status = async () => JSON.parse((await lab.interlock(['status', '-o', 'json'])).stdout);
  await lab.untilGuarded(api.namespace);
  await until('the self-test', async () => (await status()).guard.reachable);
  expect((await lab.interlock(['status'])).stdout).toMatch(
    /is working\.\nMode: enforce; warn for api-address\..*service\/api\/api +2 +it backs/s,
  );
  expect(await guard.metric('kube_interlock_protected_services')).toBe(1);
  expect(await guard.metric('kube_interlock_mode', { rule: 'api-address', mode: 'warn' })).toBe(1);

  const [pod] = await api.pods();
  const { code, receipt } = await watched(async () => {
    await lab.controllers.endpoints.pause();
    await lab.api.evict(referenceTo(pod));
    const { held } = await status().finally(() => lab.controllers.endpoints.resume());
    expect(held).toEqual([
      expect.objectContaining({ object: `pod/${referenceTo(pod)}`, waitingFor: 'the endpoints to drop it' }),
    ]);
    await until('the eviction', async () => (await lab.api.evict(referenceTo(pod))).ok);
    await api.untilSettled();
  });

  expect(code).toBe(0);
  expect(receipt.happenings.map(({ what }) => what).join('\n')).toContain(
    `the guard, on evict pod/${referenceTo(pod)}`,
  );
});

test('it outlasts the API server, and times the outage', async () => {
  const host = lab.host('cp-1');
  const { code, of } = await watched(async () => {
    await host.powerOff();
    await sleep(1000);
    await host.powerOn();
    await host.apiServer.untilReady();
    await sleep(1000);
  });

  const [{ from, to }] = of(`apiserver/${new URL(lab.site.server).host}`).outages;
  expect(code).toBe(1);
  expect(Date.parse(to) - Date.parse(from)).toBeGreaterThan(1000);
  expect(of('service/api/api').periods.map(({ state }) => state)).not.toContain('probed');
});
