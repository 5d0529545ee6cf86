import { spawnSync } from 'node:child_process';
import { which } from '../programs.ts';
import { say } from './output.ts';

export interface Part {
  name: string;
  /** True if the guard did what it should. */
  run: () => Promise<boolean>;
  /** What this machine lacks for it, beyond what every lab needs. */
  lacks?: () => string | undefined;
}

/** Says first which parts cannot run here, then runs the others. Returns the names of those that failed. */
export async function runParts(parts: Part[]): Promise<string[]> {
  const possible: Part[] = [];
  for (const part of parts) {
    const lack = part.lacks?.();
    if (lack) say(`Skipping the ${part.name} part. ${lack}`);
    else possible.push(part);
  }
  const failed: string[] = [];
  for (const { name, run } of possible) if (!(await run())) failed.push(name);
  return failed;
}

/** To be asked inside the sandbox, where kube-proxy will run: a user namespace cannot load the kernel's modules. */
export function kubeProxyLacks(folders?: string[]): string | undefined {
  const iptables = which('iptables', folders);
  if (!iptables) return 'kube-proxy needs iptables. Install it: apt-get install iptables';
  const { status, stderr } = spawnSync(iptables, ['--table', 'nat', '--list', '--numeric'], { encoding: 'utf8' });
  return status === 0 ? undefined : `kube-proxy needs iptables, which does not work here: ${stderr.trim()}`;
}
