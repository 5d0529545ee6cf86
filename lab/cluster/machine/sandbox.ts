import { spawn, type StdioOptions } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync, readlinkSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import type { Readable, Writable } from 'node:stream';
import { CACHE, digestOf } from '../../cache.ts';
import { REPOSITORY } from '../../paths.ts';
import { INSIDE } from '../layout.ts';
import { clusterApiFolder } from './cluster-api.ts';
import { systemImages } from './images.ts';
import { hostUsr, nodePrefix } from './programs.ts';
import { releasesFolder } from './releases.ts';

/** Root in the sandbox is this user of the machine. */
export const FIRST_ID = 200_000;

const SCRIPTS = join(REPOSITORY, 'lab', 'cluster', 'scripts');
const PASSED_ON = /^(CI|NO_COLOR|TERM|CLUSTER_.*)$/;

/** Who sets up the hosts. `upgrade` is kubeadm too, with the release before. */
export type LabKind = 'kubeadm' | 'upgrade' | 'cluster-api';

function recordOf(kind: LabKind): string {
  return join(CACHE, `cluster-${digestOf([REPOSITORY, kind])}.json`);
}

/** A user namespace with a root directory, a network and processes of its own, and no route out. */
export class Sandbox {
  private constructor(
    /** Of its process 1. */
    readonly pid: number,
    /** Only the process that started it has these: the pipe that keeps it alive, and the news that nothing is left. */
    private readonly lifeline?: Writable,
    readonly ended?: Promise<unknown>,
  ) {}

  /** It ends when this process does. */
  static async start(kind: LabKind): Promise<Sandbox> {
    const lent = {
      usr: hostUsr(),
      images: systemImages(),
      node: nodePrefix(),
      node_modules: join(REPOSITORY, 'node_modules'),
      ...(kind !== 'kubeadm' && { releases: releasesFolder() }),
      ...(kind === 'cluster-api' && { 'cluster-api': clusterApiFolder() }),
    };
    const confine = [join(SCRIPTS, 'confine.sh'), String(FIRST_ID), SCRIPTS];
    const folders = Object.entries(lent).map(([name, folder]) => `${name}=${folder}`);
    const child = spawn('unshare', ['--mount', '--propagation=private', ...confine, ...folders], {
      env: { PATH: '/usr/sbin:/usr/bin:/sbin:/bin' },
      stdio: ['pipe', 'pipe', 'inherit'],
    });
    const ended = once(child, 'exit');
    for await (const line of createInterface(child.stdout)) {
      if (line === 'unmapped') {
        for (const map of ['gid_map', 'uid_map']) writeFileSync(`/proc/${child.pid}/${map}`, `0 ${FIRST_ID} 65536`);
        child.stdin.write('\n');
      } else if (line.startsWith('ready ')) {
        return new Sandbox(Number(line.split(' ')[1]), child.stdin, ended);
      }
    }
    throw new Error("The cluster's sandbox did not start.");
  }

  /** The one that was published for this checkout, if it still runs. */
  static find(kind: LabKind): Sandbox | undefined {
    if (!existsSync(recordOf(kind))) return undefined;
    const { pid, namespace } = JSON.parse(readFileSync(recordOf(kind), 'utf8')) as { pid: number; namespace: string };
    const sandbox = new Sandbox(pid);
    return sandbox.running && sandbox.namespace === namespace ? sandbox : undefined;
  }

  publish(kind: LabKind): void {
    writeFileSync(recordOf(kind), JSON.stringify({ pid: this.pid, namespace: this.namespace }));
    process.once('exit', () => rmSync(recordOf(kind), { force: true }));
  }

  /** Runs a command as the sandbox's root, and resolves to its exit code. */
  async run(command: string[], input: Readable | 'inherit' | 'ignore' = 'ignore'): Promise<number> {
    if (!this.running) throw new Error('The cluster has ended.');
    const env = {
      ...Object.fromEntries(Object.entries(process.env).filter(([name]) => PASSED_ON.test(name))),
      PATH: '/usr/local/bin:/usr/sbin:/usr/bin:/node_modules/.bin:/opt/node/bin:/cluster-api',
      HOME: '/root',
      KUBECONFIG: INSIDE.kubeconfig,
    };
    const enter = [`--target=${this.pid}`, '--user', '--mount', '--net', '--pid', '--uts', '--ipc'];
    const inRepository = ['bash', '-ec', `mkdir -p "$0"; cd "$0"; exec "$@"`, INSIDE.repository, ...command];
    const stdio: StdioOptions = [typeof input === 'string' ? input : 'pipe', 'inherit', 'inherit'];
    const child = spawn('nsenter', [...enter, ...inRepository], { env, stdio });
    if (typeof input !== 'string' && child.stdin) input.pipe(child.stdin).on('error', () => undefined);
    const [code] = (await once(child, 'exit')) as [number | null];
    return code ?? 1;
  }

  async stop(): Promise<void> {
    this.lifeline?.destroy();
    await this.ended;
  }

  /** A process id is used again in time, so it must also still belong to the unprivileged ids. */
  private get running(): boolean {
    const map = `/proc/${this.pid}/uid_map`;
    return existsSync(map) && readFileSync(map, 'utf8').trim().split(/\s+/)[1] === String(FIRST_ID);
  }

  private get namespace(): string {
    return readlinkSync(`/proc/${this.pid}/ns/user`);
  }
}
