import { chmodSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { kubeProxyLacks, runParts } from '../../../lab/demo/parts.ts';
import { folderOf } from '../../support/cli.ts';

function folderWithIptables(script) {
  const folder = folderOf({ iptables: `#!/bin/sh\n${script}\n` });
  chmodSync(join(folder, 'iptables'), 0o755);
  return folder;
}

test('what is missing is said before any part starts, and only that part is skipped', async () => {
  const events = [];
  const log = vi.spyOn(console, 'log').mockImplementation((line) => events.push(line));
  onTestFinished(() => log.mockRestore());
  const part = (name, passes, lacks) => ({ name, lacks, run: async () => events.push(name) && passes });

  const failed = await runParts([part('first', false), part('second', true, () => 'No tool.'), part('third', true)]);

  expect(events).toEqual(['Skipping the second part. No tool.', 'first', 'third']);
  expect(failed).toEqual(['first']);
});

test('kube-proxy needs an iptables that works', () => {
  expect(kubeProxyLacks([folderOf()])).toContain('apt-get install iptables');
  expect(kubeProxyLacks([folderWithIptables('echo no nat table >&2; exit 3')])).toContain('no nat table');
  expect(kubeProxyLacks([folderWithIptables('exit 0')])).toBeUndefined();
});
