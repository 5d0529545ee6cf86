import { generateKeyPair } from 'node:crypto';
import { appendFileSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { stringify } from 'yaml';
import { SCRATCH } from './paths.ts';
import { Authority, base64, type KeyPair, type KeyPairFiles, writeKeyPair } from './pki.ts';
import { insideSandbox } from './sandbox.ts';
import { messageOf } from './wait.ts';

export type Credentials = KeyPair | { token: string };

const MOST_HOSTS = 30;
const LAST_ADDRESS = 254;
/** Of 256 addresses each. Labs take turns at them, and only a few run at once. */
const POD_BLOCKS = 8;
const MOST_PODS = POD_BLOCKS * LAST_ADDRESS;

/** What the parts of one lab share: a folder, a range of addresses, names and certificate authorities. */
export class Site {
  /** The name of the control plane's balancer. */
  readonly apiName: string;
  readonly server: string;
  private readonly closing = new AbortController();
  private readonly cleanups: (() => unknown)[] = [];
  private readonly podAddresses = new Set<string>();
  private nextAddress = MOST_HOSTS + 1;
  private nextPod = 0;

  private constructor(
    readonly id: number,
    readonly dir: string,
    readonly ca: Authority,
    readonly etcdCa: Authority,
    readonly frontProxyCa: Authority,
  ) {
    this.apiName = `api.lab-${id}.test`;
    this.server = `https://${this.apiName}:6443`;
  }

  static async create(): Promise<Site> {
    if (!insideSandbox()) throw new Error('A lab starts only inside its sandbox: tsx lab/run.ts COMMAND...');
    // Folders are emptied but never removed, so a lab's addresses are not reused by the next one.
    let id = 1;
    while (existsSync(join(SCRATCH, `lab-${id}`))) id++;
    const dir = join(SCRATCH, `lab-${id}`, 'files');
    mkdirSync(dir, { recursive: true });
    const [ca, etcdCa, frontProxyCa, { privateKey }] = await Promise.all([
      Authority.create('kubernetes'),
      Authority.create('etcd-ca'),
      Authority.create('front-proxy-ca'),
      promisify(generateKeyPair)('rsa', { modulusLength: 2048 }),
    ]);
    const site = new Site(id, dir, ca, etcdCa, frontProxyCa);
    site.write('ca.crt', ca.cert);
    site.write('etcd-ca.crt', etcdCa.cert);
    site.write('front-proxy-ca.crt', frontProxyCa.cert);
    site.write('sa.key', privateKey.export({ type: 'pkcs1', format: 'pem' }).toString());
    return site;
  }

  /** Aborts when the lab stops. */
  get signal(): AbortSignal {
    return this.closing.signal;
  }

  path(...parts: string[]): string {
    return join(this.dir, ...parts);
  }

  write(name: string, content: string): string {
    const path = this.path(name);
    mkdirSync(join(path, '..'), { recursive: true });
    writeFileSync(path, content);
    return path;
  }

  writeKeyPair(stem: string, pair: KeyPair): KeyPairFiles {
    return writeKeyPair(this.path(stem), pair);
  }

  /** The address that cp-NUMBER has or will have, so that a balancer can list hosts before they join. */
  hostAddress(number: number): string {
    if (number > MOST_HOSTS) throw new Error(`A lab has room for ${MOST_HOSTS} hosts.`);
    return `198.18.${this.id}.${number}`;
  }

  /** An unused address, for a worker, a guard or a balancer. */
  address(): string {
    if (this.nextAddress > LAST_ADDRESS) throw new Error('This lab has run out of addresses.');
    return `198.18.${this.id}.${this.nextAddress++}`;
  }

  /** Goes round the range, so that a new pod does not answer for one that has just stopped. */
  takePodAddress(): string {
    for (let tries = 0; tries < MOST_PODS; tries++) {
      const index = this.nextPod++ % MOST_PODS;
      const block = ((this.id * POD_BLOCKS) % 256) + Math.floor(index / LAST_ADDRESS);
      const address = `198.19.${block}.${(index % LAST_ADDRESS) + 1}`;
      if (this.podAddresses.has(address)) continue;
      this.podAddresses.add(address);
      return address;
    }
    throw new Error(`A lab runs at most ${MOST_PODS} pods.`);
  }

  releasePodAddress(address: string): void {
    this.podAddresses.delete(address);
  }

  /** Makes a name resolve. Go programs cache /etc/hosts for 5 s. */
  addName(name: string, address: string): void {
    this.removeName(name);
    appendFileSync(join(SCRATCH, 'hosts'), `${address} ${name}\n`);
    this.onStop(() => this.removeName(name));
  }

  removeName(name: string): void {
    const file = join(SCRATCH, 'hosts');
    const lines = readFileSync(file, 'utf8').split('\n');
    // Blanked in place: the file is a bind mount, and truncating it would hide the other names for a moment.
    const blanked = lines.map((line) => (line.endsWith(` ${name}`) ? '#'.repeat(line.length) : line));
    writeFileSync(file, blanked.join('\n'), { flag: 'r+' });
  }

  kubeconfigText(credentials: Credentials, server: string = this.server): string {
    const user =
      'token' in credentials
        ? credentials
        : { 'client-certificate-data': base64(credentials.cert), 'client-key-data': base64(credentials.key) };
    const config = {
      apiVersion: 'v1',
      kind: 'Config',
      clusters: [{ name: 'lab', cluster: { server, 'certificate-authority-data': base64(this.ca.cert) } }],
      users: [{ name: 'lab', user }],
      contexts: [{ name: 'lab', context: { cluster: 'lab', user: 'lab' } }],
      'current-context': 'lab',
    };
    return stringify(config, { lineWidth: 0 });
  }

  /** Notes something that a stand-in did or failed to do, in lab.log. */
  note(source: string, what: unknown): void {
    if (this.signal.aborted) return;
    appendFileSync(this.path('lab.log'), `${new Date().toISOString()} ${source}: ${messageOf(what)}\n`);
  }

  onStop(cleanup: () => unknown): void {
    this.cleanups.push(cleanup);
  }

  async stop(): Promise<void> {
    this.closing.abort();
    while (this.cleanups.length > 0) await Promise.all(this.cleanups.splice(0).map((cleanup) => cleanup()));
    rmSync(this.dir, { recursive: true, force: true, maxRetries: 3 });
  }
}
