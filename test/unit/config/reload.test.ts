import { mkdirSync, mkdtempSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { ReloadingConfig } from '../../../src/config/reload.ts';
import { configSchema } from '../../support/features.ts';

/** A ConfigMap volume, updated as the kubelet does it. */
async function volume(text) {
  const dir = mkdtempSync(join(tmpdir(), 'interlock-'));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  let generation = 0;
  const write = (content) => {
    mkdirSync(join(dir, `..${++generation}`));
    writeFileSync(join(dir, `..${generation}`, 'config.yaml'), content);
    symlinkSync(`..${generation}`, join(dir, '..next'));
    renameSync(join(dir, '..next'), join(dir, '..data'));
  };
  write(text);
  const file = join(dir, 'config.yaml');
  symlinkSync('..data/config.yaml', file);
  return {
    file,
    write,
    config: await ReloadingConfig.load(configSchema, file),
    log: { info: vi.fn(), error: vi.fn() },
  };
}

test('follows a symlink swap', async () => {
  const { write, config, log } = await volume('mode: audit');
  expect(await config.reload(log)).toBe(false);
  write('mode: warn');
  expect(await config.reload(log)).toBe(true);
  expect(config.current.mode).toBe('warn');
});

test('a bad edit keeps the old configuration, is logged once, and is forgotten when it is undone', async () => {
  const { write, config, log } = await volume('mode: audit');
  write('mood: warn');
  await config.reload(log);
  await config.reload(log);
  expect(config).toMatchObject({ valid: false, current: { mode: 'audit' } });
  expect(log.error.mock.calls).toEqual([
    [expect.objectContaining({ cause: expect.stringContaining('"mood"') }), expect.any(String)],
  ]);
  write('mode: audit');
  await config.reload(log);
  expect(config.valid).toBe(true);
});

test('a file that vanishes does not bring back the defaults', async () => {
  const { file, config, log } = await volume('mode: audit');
  rmSync(file);
  await config.reload(log);
  expect(config).toMatchObject({ valid: false, current: { mode: 'audit' } });
});
