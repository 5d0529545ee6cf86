import { spawn } from 'node:child_process';
import {
  closeSync,
  existsSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { outputOf, run, type RunOptions, type RunResult } from '../process.ts';
import { until } from '../wait.ts';
import { KUBEADM_CONFIG } from './host-files.ts';
import { addressOf, type HostName, INSIDE } from './layout.ts';

export const BRIDGE = 'br0';
/** A host with a Kubernetes release of its own has links to it here. */
export const OWN_PROGRAMS = '/opt/bin';
const PATH = `${OWN_PROGRAMS}:/usr/local/bin:/usr/sbin:/usr/bin`;
const STATIC_PODS = ['etcd', 'kube-apiserver', 'kube-controller-manager', 'kube-scheduler'] as const;
export type StaticPod = (typeof STATIC_PODS)[number];

/** One machine of the cluster. All its state is in files, so any process in the sandbox can stop or start it. */
export class Host {
  readonly address: string;

  constructor(readonly name: HostName) {
    this.address = addressOf(name);
  }

  get isControlPlane(): boolean {
    return this.name.startsWith('cp-');
  }

  get running(): boolean {
    return existsSync(this.pidFile) && existsSync(`/proc/${this.pid}`);
  }

  /** Where a file of its disk can be read and written from outside, whether or not it runs. */
  path(file: string): string {
    return join(INSIDE.state, this.name, file);
  }

  write(file: string, content: string): void {
    mkdirSync(dirname(this.path(file)), { recursive: true });
    writeFileSync(this.path(file), content);
  }

  /** Runs a command as its root. */
  run(command: string[], options?: RunOptions): Promise<RunResult> {
    const enter = [`--target=${this.pid}`, '--mount', '--net', '--pid', '--uts', '--ipc'];
    return run('nsenter', [...enter, 'env', '--unset=KUBECONFIG', `PATH=${PATH}`, ...command], options);
  }

  /** Powers it on, and resolves once containerd answers. */
  async start(): Promise<void> {
    if (this.running) return;
    const { name, address } = this;
    rmSync(this.pidFile, { force: true });
    const log = openSync(join(INSIDE.state, `${name}.log`), 'a');
    const namespaces = ['--mount', '--net', '--pid', '--uts', '--ipc', '--fork', '--kill-child'];
    const init = [join(INSIDE.scripts, 'host.sh'), name, address];
    const env = { PATH, HOME: '/root' };
    spawn('unshare', [...namespaces, ...init], { env, stdio: ['ignore', log, log], detached: true }).unref();
    closeSync(log);
    await until(`${name} to start`, () => this.pid);

    // The same hardware address at each start, so that its neighbours' ARP entries hold.
    const peer = ['peer', 'name', 'eth0', 'address', `02:00:00:00:00:${address.slice(-2)}`, 'netns', String(this.pid)];
    await ip('link', 'add', name, 'master', BRIDGE, 'up', 'type', 'veth', ...peer);
    await until(`containerd on ${name}`, async () => outputOf(await this.run(['ctr', 'version'])));
  }

  /** Cuts its power: its peers get no goodbye. Its disk is kept. */
  async stop(): Promise<void> {
    if (!this.running) return;
    await ip('link', 'delete', this.name);
    process.kill(this.pid, 'SIGKILL');
    await until(`${this.name} to stop`, () => !this.running);
    rmSync(this.pidFile);
  }

  async restart(): Promise<void> {
    await this.stop();
    await this.start();
  }

  /** It keeps running, and every packet to or from it is lost. */
  cutLink(): Promise<void> {
    return ip('link', 'set', this.name, 'nomaster');
  }

  mendLink(): Promise<void> {
    return ip('link', 'set', this.name, 'master', BRIDGE);
  }

  /** Moves the manifest aside, as an administrator would. The kubelet then stops the pod. */
  stopStaticPod(pod: StaticPod): void {
    renameSync(this.path(`/etc/kubernetes/manifests/${pod}.yaml`), this.path(`/root/${pod}.yaml`));
  }

  startStaticPod(pod: StaticPod): void {
    const aside = this.path(`/root/${pod}.yaml`);
    if (existsSync(aside)) renameSync(aside, this.path(`/etc/kubernetes/manifests/${pod}.yaml`));
  }

  /** The ids, as the host knows them, of its processes that run a program. */
  async processes(program: string): Promise<string[]> {
    const { stdout } = await this.run(['pidof', program]);
    return stdout.split(/\s+/).filter(Boolean);
  }

  async signal(program: string, signal: 'STOP' | 'CONT' | 'TERM' | 'KILL'): Promise<void> {
    outputOf(await this.run(['kill', `-${signal}`, ...(await this.processes(program))]));
  }

  async importImage(archive: string): Promise<void> {
    outputOf(await this.run(['ctr', '--namespace=k8s.io', 'images', 'import', archive]));
  }

  /** Every archive in a folder. */
  async importImages(folder: string): Promise<void> {
    for (const archive of readdirSync(folder)) await this.importImage(join(folder, archive));
  }

  /** Runs `kubeadm init` or `join` on a configuration that is already on its disk. */
  async kubeadm(action: 'init' | 'join', ...flags: string[]): Promise<void> {
    const command = ['kubeadm', action, `--config=${KUBEADM_CONFIG}`, ...flags];
    const { code, stderr } = await this.run(command, { timeoutMs: 240_000 });
    if (code === 0) return;
    const kubelet = readFileSync(this.path('/var/log/kubelet.log'), 'utf8').split('\n').slice(-30).join('\n');
    throw new Error(`kubeadm ${action} failed on ${this.name}:\n${stderr}\nIts kubelet's last lines:\n${kubelet}`);
  }

  /** Undoes a stop, a cut link and stopped static pods. */
  async repair(): Promise<void> {
    // With its member gone the API server hangs, and the kubelet would wait on it for a minute before starting a pod.
    if (existsSync(this.path('/root/etcd.yaml'))) await this.stop();
    for (const pod of STATIC_PODS) this.startStaticPod(pod);
    await this.start();
    await this.mendLink();
  }

  private get pidFile(): string {
    return join(INSIDE.state, `${this.name}.pid`);
  }

  private get pid(): number {
    const pid = Number(readFileSync(this.pidFile, 'utf8'));
    if (!pid) throw new Error(`${this.name} is still starting.`);
    return pid;
  }
}

async function ip(...args: string[]): Promise<void> {
  outputOf(await run('ip', args));
}
