import { mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { outputOf, REPOSITORY, run, startLab } from '../../lab/index.ts';
import { which } from '../../lab/programs.ts';
import { expectSchema } from '../support/schemas.ts';

// Debian's and conda-forge's Node.js are mostly in a shared library, and cannot be made into one file.
const cannotBuild = String(process.config.variables.node_shared) === 'true' && process.env.CI !== 'true';

describe.skipIf(cannotBuild)('the single executable', () => {
  let lab, PATH, withEtcd;

  beforeAll(async () => {
    PATH = join(process.env.TMPDIR, 'executable');
    mkdirSync(PATH);
    symlinkSync(which('kubectl'), join(PATH, 'kubectl'));
    const building = run(process.execPath, ['scripts/build-binary.js', PATH], { cwd: REPOSITORY });
    lab = await startLab({ workers: 1 });
    outputOf(await building);
    withEtcd = ['--config', lab.site.write('etcd.yaml', JSON.stringify({ etcd: lab.etcdClient }))];
  });
  afterAll(() => lab?.stop());

  /** As a plugin of kubectl, with nothing on the PATH but those two. */
  const plugin = (...args) => lab.kubectl(['interlock', ...args], { env: { PATH }, cwd: lab.site.dir });

  async function answerOf(command, ...args) {
    const { stdout, stderr } = await plugin(command, ...args, ...withEtcd, '-o', 'json');
    expect(stdout, stderr).not.toBe('');
    return expectSchema(command, JSON.parse(stdout));
  }

  test('check asks etcd itself', async () => {
    const { etcd, hosts } = await answerOf('check');

    expect(etcd).toMatchObject({ voters: 1, healthy: 1 });
    expect(hosts).toMatchObject([{ node: 'cp-1', member: { leader: true, revision: expect.any(Number) } }]);
  });

  test('plan drains the worker, and blocks the only etcd member', async () => {
    const { waves, blocked } = await answerOf('plan');

    expect(waves).toMatchObject([{ nodes: ['worker-1'] }]);
    expect(blocked).toMatchObject([{ node: 'cp-1' }]);
    expect(blocked[0].findings).toContainEqual(expect.objectContaining({ rule: 'etcd-quorum', verdict: 'deny' }));
  });

  test('repair and restore print what their schemas say', async () => {
    expect(await answerOf('repair')).toMatchObject({ applied: false });
    expect(await answerOf('restore', 'node/worker-1')).toMatchObject({ done: true });
  });

  test('watch probes the API server while a command runs that finds no Node.js', async () => {
    const report = lab.site.path('receipt.json');
    const command = ['/bin/sh', '-c', '! command -v node && kubectl cordon worker-1'];

    const result = await plugin('watch', '--report', report, '--', ...command);

    expect(result).toMatchObject({ code: 0, stdout: 'node/worker-1 cordoned\n' });
    const receipt = JSON.parse(readFileSync(report, 'utf8'));
    expectSchema('watch', receipt);
    const apiServer = receipt.targets.find(
      ({ target }) => target === `apiserver/${new URL(lab.host('cp-1').url).host}`,
    );
    expect(apiServer.sent).toBeGreaterThan(0);
  });
});
