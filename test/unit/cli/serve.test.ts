import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { request } from 'node:https';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { expect, onTestFinished, test, vi } from 'vitest';

const MAIN = join(import.meta.dirname, '../../../src/main.ts');
const ANY_PORTS = ['--listen', '127.0.0.1:0', '--ops-listen', '127.0.0.1:0'];

function serveSaved(args = [], files = {}, nodeFlags = []) {
  const dir = mkdtempSync(join(tmpdir(), 'interlock-'));
  const node = JSON.stringify({ apiVersion: 'v1', kind: 'Node', metadata: { name: 'worker-1' } });
  for (const [name, text] of Object.entries({ 'node.json': node, ...files })) writeFileSync(join(dir, name), text);
  const command = [
    '--import',
    'tsx',
    ...nodeFlags,
    MAIN,
    'serve',
    '--from',
    dir,
    '--cert-dir',
    dir,
    ...ANY_PORTS,
    ...args,
  ];
  const child = spawn(process.execPath, command);
  const output = { stdout: '', stderr: '' };
  for (const stream of Object.keys(output)) child[stream].on('data', (chunk) => (output[stream] += chunk));
  onTestFinished(() => {
    child.kill('SIGKILL');
    rmSync(dir, { recursive: true });
  });
  const addressOf = (message) =>
    vi.waitUntil(
      () =>
        output.stdout
          .split('\n')
          .slice(0, -1)
          .map((line) => JSON.parse(line))
          .find(({ msg }) => msg === message)?.address,
      50_000,
    );
  return { dir, child, output, addressOf, exited: once(child, 'close').then(([code]) => code) };
}

test('serve --from makes a certificate, answers reviews and stops cleanly', async () => {
  const { dir, child, addressOf, exited } = serveSaved();
  const [webhooks, ops] = [await addressOf('serving webhooks'), await addressOf('serving health and metrics')];
  expect(statSync(join(dir, 'tls.key')).mode & 0o077).toBe(0);
  const review = JSON.stringify({
    apiVersion: 'admission.k8s.io/v1',
    kind: 'AdmissionReview',
    request: {
      ...{ uid: 'one', operation: 'CREATE', namespace: 'default', object: { metadata: { name: 'a' } } },
      kind: { version: 'v1', kind: 'ConfigMap' },
      resource: { resource: 'configmaps' },
    },
  });
  const options = {
    method: 'POST',
    ca: readFileSync(join(dir, 'ca.crt')),
    headers: { 'content-type': 'application/json' },
  };
  for (const path of ['validate', 'mutate']) {
    const [response] = await once(request(`https://${webhooks}/${path}`, options).end(review), 'response');
    expect((await json(response)).response).toEqual({ uid: 'one', allowed: true });
  }
  expect((await fetch(`http://${ops}/readyz`)).status).toBe(200);
  expect(await (await fetch(`http://${ops}/metrics`)).text()).toContain(
    'reviews_total{phase="mutate",result="allowed"} 1',
  );
  child.kill('SIGTERM');
  expect(await exited).toBe(0);
});

test.each([
  ['an uncaught exception', 'throw new Error("boom")'],
  ['an unhandled rejection', 'void Promise.reject(new Error("boom"))'],
])('%s ends the process, with its cause in the log', async (_, fault) => {
  const preload = `data:text/javascript,process.on("SIGUSR2", () => { ${fault} })`;
  const { child, output, addressOf, exited } = serveSaved([], {}, ['--import', preload]);
  await addressOf('serving webhooks');
  child.kill('SIGUSR2');
  expect(await exited).toBe(1);
  expect(JSON.parse(output.stdout.trim().split('\n').at(-1))).toMatchObject({ level: 60, err: { message: 'boom' } });
});

test('a port that is taken is exit 2 and one line', async () => {
  const taken = createServer().listen(0, '127.0.0.1');
  onTestFinished(() => void taken.close());
  await once(taken, 'listening');
  const { output, exited } = serveSaved(['--listen', `127.0.0.1:${taken.address().port}`]);
  expect(await exited).toBe(2);
  expect(output.stderr).toMatch(/^interlock: --listen: .*EADDRINUSE.*\n$/m);
});

test('a certificate that does not parse is exit 2, and is not overwritten', async () => {
  const { dir, output, exited } = serveSaved([], { 'tls.crt': 'mine', 'tls.key': 'mine' });
  expect(await exited).toBe(2);
  expect(output.stderr).toContain('tls.crt and tls.key are not a PEM certificate and its key');
  expect(readFileSync(join(dir, 'tls.key'), 'utf8')).toBe('mine');
});
