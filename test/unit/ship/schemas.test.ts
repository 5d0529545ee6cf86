// Every answer in test/cases is held to its schema too, and the lab tests hold the commands that need a cluster.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { REPOSITORY } from '../../../lab/paths.ts';
import { runProgram } from '../../../src/cli/program.ts';
import { configSchemaOf } from '../../../src/engine/features.ts';
import { FEATURES } from '../../../src/features/index.ts';
import { CASES, clusterOf, savedOf } from '../../support/cases.ts';
import { folderOf, jsonOf } from '../../support/cli.ts';
import { expectSchema, schemaErrors } from '../../support/schemas.ts';

test('each command that takes -o has a schema', async () => {
  const help = async (...args) => {
    const written = [];
    const write = vi.spyOn(process.stdout, 'write').mockImplementation((text) => written.push(text) > 0);
    await runProgram([...args, '--help']).catch(() => undefined);
    write.mockRestore();
    return written.join('');
  };
  const commands = (await help())
    .split('Commands:')[1]
    .split('Examples:')[0]
    .match(/(?<=^ {2})[a-z-]+/gm);
  const withOutput = [];
  for (const command of commands) if ((await help(command)).includes('--output')) withOutput.push(command);

  expect(withOutput).toContain('check');
  expect(withOutput.filter((command) => !existsSync(join(REPOSITORY, 'schemas', `${command}.json`)))).toEqual([]);
});

test.each(CASES.flatMap((name) => savedOf(name).map(([saved]) => [name, saved])))(
  'the status and the plan of %s/%s fit their schemas',
  async (name, saved) => {
    const from = ['--from', clusterOf(name, saved)];
    expectSchema('status', await jsonOf(['status', ...from]));
    const plan = await jsonOf(['plan', ...from]).catch((error) => error);
    if (plan instanceof Error) expect(plan.message).toContain('holds no Nodes');
    else expectSchema('plan', plan);
  },
);

test('a dump and the rules fit their schemas', async () => {
  expectSchema('dump', await jsonOf(['dump', join(folderOf(), 'dump'), '--from', clusterOf('hosts-diverged')]));
  expectSchema('explain', await jsonOf(['explain']));
  expectSchema('explain', await jsonOf(['explain', 'etcd-quorum']));
});

test('an answer with a wrong, a missing or an unnamed field does not fit', async () => {
  const answer = await jsonOf(['can-remove', 'node/cp-2', '--from', clusterOf('hosts-one-down')]);

  expectSchema('can-remove', answer);
  for (const change of [{ verdict: 'maybe' }, { findings: undefined }, { extra: 1 }]) {
    expect(schemaErrors('can-remove', { ...answer, ...change })).not.toEqual([]);
  }
});

test.each([
  [true, {}],
  [true, { mode: 'audit', rules: { 'etcd-quorum': 'off' }, pods: { settle: '2s', lastBackend: 'refuse' } }],
  [true, { controlPlane: { retire: false }, apiAddress: { server: 'https://api.example.test:6443' } }],
  [false, { mode: 'off' }],
  [false, { rules: { 'no-such-rule': 'warn' } }],
  [false, { pods: { setle: '2s' } }],
  [false, { pods: { settle: 2 } }],
])('the schema and the guard both answer %s for the configuration %j', (valid, config) => {
  expect(configSchemaOf(FEATURES).safeParse(config).success).toBe(valid);
  expect(schemaErrors('config', config).length === 0).toBe(valid);
});
