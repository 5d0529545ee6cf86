import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { dirname, join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { clusterOf } from '../../support/cases.ts';
import { BUILT, folderOf, inProcess, NO_CLUSTER, spawned } from '../../support/cli.ts';

function expectOneLine({ code, stdout, stderr }, cause) {
  expect(stderr).toMatch(/^interlock: [^\n]+\n$/);
  expect(stderr).toContain(cause);
  expect({ code, stdout }).toEqual({ code: 2, stdout: '' });
}

describe('bad usage is one line and exit 2', () => {
  test.each([
    [[], 'no command given'],
    [['chekc'], 'Did you mean check?'],
    [['check', '--form', 'x'], 'Did you mean --from?'],
    [['check', '-o', 'xml'], 'text, json'],
    [['check', '--from', '/nonexistent/\x1b[2J'], '/nonexistent/\\u001b[2J: no such file or folder'],
    [['check'], 'Pass --kubeconfig FILE or --from DIR'],
  ])('%j', async (args, cause) => expectOneLine(await spawned(args), cause));

  test.each([
    [['explain', 'etcd-qourum'], 'Did you mean etcd-quorum?'],
    [['completion', 'constructor'], 'Choose bash, zsh, fish or kubectl'],
    [['override', 'node/a'], 'needs --reason'],
    [['override', 'node/a', '--reason', 'x', '--for', '25h'], 'from 1s to 24h'],
    [['audit', '--since', '01/02/2026'], '--since takes a duration'],
    [['audit', '--since', '1h', '--until', '2h'], 'is later than'],
    [['audit', '--follow', '--summary'], 'cannot be used with'],
  ])('%j', (args, cause) => expect(inProcess(args)).rejects.toThrow(cause));
});

describe('a cluster that cannot be read is one line and exit 2', () => {
  async function checkAgainst(status) {
    const server = createServer((_, response) => response.writeHead(status).end('{"message":"no"}'));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void server.close());
    if (!status) server.on('connection', (socket) => socket.destroy());
    const cluster = { server: `http://127.0.0.1:${server.address().port}`, 'insecure-skip-tls-verify': true };
    const config = {
      clusters: [{ name: 'c', cluster }],
      users: [{ name: 'u', user: { token: 'hunter2' } }],
      contexts: [{ name: 'prod', context: { cluster: 'c', user: 'u' } }],
      'current-context': 'prod',
    };
    return spawned(['check'], { KUBECONFIG: join(folderOf({ config }), 'config') });
  }

  test.each([
    [0, 'cannot reach the API server at http://127.0.0.1:'],
    [401, 'credentials of context "prod"'],
    [403, 'permission denied'],
  ])('status %i', async (status, cause) => expectOneLine(await checkAgainst(status), cause));
});

test('every command has help with examples, within 80 columns', async () => {
  const { code, stdout } = await spawned(['--help']);
  expect(code).toBe(0);
  const commands = [...stdout.split('Commands:')[1].matchAll(/^ {2}([a-z-]+) {2}/gm)].map(([, name]) => name);
  expect(commands).toEqual(
    expect.arrayContaining([
      'serve',
      'review',
      'can-remove',
      'check',
      'dump',
      'repair',
      'audit',
      'override',
      'uninstall',
    ]),
  );
  const helps = await Promise.all(commands.filter((name) => name !== 'help').map((name) => spawned([name, '--help'])));
  for (const help of helps) {
    expect(help.stdout).toContain('Examples:');
    expect(help.stdout.split('\n').filter((line) => line.length > 80)).toEqual([]);
  }
});

test('a reader that leaves early changes neither stderr nor the exit code', async () => {
  const args = [BUILT, 'can-remove', 'node/cp-2', '--from', clusterOf('hosts-one-down')];
  const child = spawn(process.execPath, args, { env: NO_CLUSTER });
  child.stdout.destroy();
  const [stderr, [code]] = await Promise.all([child.stderr.toArray(), once(child, 'exit')]);
  expect({ code, stderr }).toEqual({ code: 1, stderr: [] });
});

test('a saved cluster is checked without loading a client, a server or a logger', () => {
  const hook = `import { appendFileSync } from 'node:fs';
    export function load(url, context, next) { appendFileSync(process.env.LOADED, url + '\\n'); return next(url, context); }`;
  const register = `import { register } from 'node:module'; register('./hook.mjs', import.meta.url);`;
  const folder = folderOf({ 'hook.mjs': hook, 'register.mjs': register });
  const env = { ...NO_CLUSTER, LOADED: join(folder, 'loaded') };
  const args = ['--import', join(folder, 'register.mjs'), BUILT, 'check', '--from', clusterOf('hosts-healthy')];
  execFileSync(process.execPath, args, { env });
  const chunks = readFileSync(env.LOADED, 'utf8')
    .split('\n')
    .filter((url) => url.startsWith('file:'));
  const code = chunks.map((url) => readFileSync(new URL(url), 'utf8')).join('\n');
  expect(code).toContain('node_modules/commander/');
  expect(code.match(/node_modules\/(@kubernetes|@grpc|express|pino|prom-client)\//)?.[0]).toBeUndefined();
});

describe('completion', () => {
  const from = ['--from', clusterOf('pods-two-replicas')];

  test.each([
    [['c'], ['can-remove', 'check', 'completion', ':4']],
    [
      ['--context', 'check', 'ex'],
      ['explain', ':4'],
    ],
    [
      ['check', '--f'],
      ['--from', ':4'],
    ],
    [['check', '--from', ''], [':0']],
    [
      ['check', '-o', ''],
      ['json', 'text', ':4'],
    ],
    [
      ['explain', 'etcd-q'],
      ['etcd-quorum', ':4'],
    ],
    [
      ['can-remove', 'n'],
      ['node/', ':6'],
    ],
    [
      ['can-remove', ...from, 'no/w'],
      ['no/worker-1', 'no/worker-2', ':4'],
    ],
    [
      ['can-remove', ...from, '-n', 'monitoring', 'po/'],
      ['po/metrics-server-a', 'po/metrics-server-b', ':4'],
    ],
  ])('of %j', async (words, lines) => {
    expect((await inProcess(['__complete', ...words])).stdout.trimEnd().split('\n')).toEqual(lines);
  });

  test('works in bash', async () => {
    const { stdout: script } = await inProcess(['completion', 'bash']);
    const typed = `COMP_LINE='interlock explain etcd-'; COMP_POINT=\${#COMP_LINE}; _interlock; echo "\${COMPREPLY[*]}"`;
    const env = { ...NO_CLUSTER, BUILT, PATH: `${dirname(process.execPath)}:${process.env.PATH}` };
    const output = execFileSync('bash', ['--norc', '-c', `interlock() { node "$BUILT" "$@"; }\n${script}\n${typed}`], {
      env,
    });
    expect(String(output)).toBe('etcd-capacity etcd-divergence etcd-membership etcd-quorum etcd-version\n');
  });
});
