import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { Api, type Manifest } from './api.ts';
import { staticPod } from './kubeadm.ts';
import type { KeyPairFiles } from './pki.ts';
import { Daemon, type Flags, flags, run, type RunResult } from './process.ts';
import type { Site } from './site.ts';
import { repeat, until } from './wait.ts';

export interface HostSettings {
  site: Site;
  admin: Api;
  kubernetesVersion: string;
  etcdVersion: string;
  etcdClient: KeyPairFiles & { caFile: string };
  certSANs: string[];
  apiServerFlags: Flags;
}

export interface EtcdBootstrap {
  /** "NAME=PEER_URL,…" */
  members: string;
  state: 'new' | 'existing';
}

const PROBE_TIMEOUT_MS = 2000;
const FAILURE_THRESHOLD = 3;
const STATIC_POD_GRACE_MS = 30_000;

/** etcd or the API server on one host: a real process with a readiness probe and a static pod manifest. */
export class Component extends Daemon {
  private failures = FAILURE_THRESHOLD;

  constructor(
    readonly manifestFile: string,
    readonly pod: Manifest,
    private readonly probe: () => Promise<boolean>,
    command: string[],
    logFile: string,
  ) {
    // Memory is cheaper than processor time here: collect garbage less often.
    super({ command, logFile, env: { GOGC: process.env.GOGC ?? '400' } });
    writeFileSync(manifestFile, stringify(pod));
  }

  /** As a kubelet would judge it: running, and not three failed probes in a row. */
  get ready(): boolean {
    return this.running && this.failures < FAILURE_THRESHOLD;
  }

  async check(): Promise<boolean> {
    const passed = this.running && (await this.probe().catch(() => false));
    if (passed) this.failures = 0;
    else this.failures += this.running ? 1 : FAILURE_THRESHOLD;
    return passed;
  }

  async untilReady(timeoutMs: number = 90_000): Promise<void> {
    try {
      await until(`${this.pod.metadata.name} to be ready`, () => this.check(), timeoutMs);
    } catch (error) {
      throw new Error(`${(error as Error).message}\n${this.tail(15)}`, { cause: error });
    }
  }
}

/** A control-plane host, as kubeadm sets one up: an etcd member, and an API server that talks only to that member. */
export class Host {
  readonly url: string;
  readonly etcdUrl: string;
  readonly peerUrl: string;
  /** What a hostPath volume sees as "/". */
  readonly root: string;
  /** The administrator's client, straight to this host's API server. */
  readonly api: Api;
  readonly etcd: Component;
  readonly apiServer: Component;
  poweredOn = true;
  /** Whether the lab's own balancer may use it. */
  balanced = true;
  private apiServerManifestSeen = true;

  private constructor(
    private readonly settings: HostSettings,
    readonly name: string,
    readonly address: string,
    bootstrap: EtcdBootstrap,
  ) {
    const { site, admin, etcdClient } = settings;
    this.url = `https://${address}:6443`;
    this.etcdUrl = `https://${address}:2379`;
    this.peerUrl = `https://${address}:2380`;
    this.root = site.path(name);
    this.api = admin.at(this.url);
    const etcd = Api.connect(this.etcdUrl, site.etcdCa.cert, {
      cert: readFileSync(etcdClient.certFile, 'utf8'),
      key: readFileSync(etcdClient.keyFile, 'utf8'),
    });
    this.etcd = this.component('etcd', `${settings.etcdVersion}-0`, this.etcdFlags(bootstrap), etcd, '/health');
    const version = settings.kubernetesVersion;
    this.apiServer = this.component('kube-apiserver', version, this.apiServerFlags(), this.api, '/readyz');
    site.onStop(() => this.powerOff().then(() => etcd.close()));
  }

  /** Writes the host's certificates and manifests. Starts nothing. */
  static async create(settings: HostSettings, name: string, address: string, bootstrap: EtcdBootstrap): Promise<Host> {
    const { site, certSANs } = settings;
    mkdirSync(site.path(name, 'etc/kubernetes/manifests'), { recursive: true });
    site.write(join(name, 'etc/kubernetes/pki/ca.crt'), site.ca.cert);
    site.write(join(name, 'etc/kubernetes/pki/etcd/ca.crt'), site.etcdCa.cert);
    const service = ['kubernetes', 'kubernetes.default', 'kubernetes.default.svc', '10.96.0.1'];
    const member = { commonName: name, names: [name, address, 'localhost', '127.0.0.1'] };
    const pairs = {
      'etcd/server': site.etcdCa.issue(member),
      'etcd/peer': site.etcdCa.issue(member),
      'etcd/healthcheck-client': site.etcdCa.issue({ commonName: 'kube-etcd-healthcheck-client' }),
      'apiserver-etcd-client': site.etcdCa.issue({ commonName: 'kube-apiserver-etcd-client' }),
      apiserver: site.ca.issue({ commonName: 'kube-apiserver', names: [name, address, ...service, ...certSANs] }),
      'front-proxy-client': site.frontProxyCa.issue({ commonName: 'front-proxy-client' }),
      'kubelet-client': site.ca.issue({
        commonName: 'kube-apiserver-kubelet-client',
        organizations: ['system:masters'],
      }),
    };
    for (const [stem, pair] of Object.entries(pairs)) {
      site.writeKeyPair(join(name, 'etc/kubernetes/pki', stem), await pair);
    }
    const scheduler = await site.ca.issue({ commonName: 'system:kube-scheduler' });
    site.write(join(name, 'etc/kubernetes/scheduler.conf'), site.kubeconfigText(scheduler, `https://${address}:6443`));
    const host = new Host(settings, name, address, bootstrap);
    const note = (error: unknown): void => site.note(name, error);
    repeat(100, site.signal, () => host.superviseApiServer(), note);
    for (const part of [host.etcd, host.apiServer]) {
      repeat(1000, site.signal, async () => void (await part.check()), note);
    }
    return host;
  }

  get dataDir(): string {
    return join(this.root, 'var/lib/etcd');
  }

  /** etcdctl against this host's member. */
  etcdctl(args: string[]): Promise<RunResult> {
    return etcdctl(this.settings.etcdClient, [this], args);
  }

  /** How many times its member has read the whole database to hash it, since it started. */
  async hashScans(): Promise<number> {
    const metrics = await (await fetch(`http://${this.address}:2381/metrics`)).text();
    return Number(/^etcd_mvcc_hash_rev_duration_seconds_count (\d+)$/m.exec(metrics)?.[1]);
  }

  /** Kills everything on the host at once. Its member keeps its vote. */
  async powerOff(): Promise<void> {
    this.poweredOn = false;
    await Promise.all([this.apiServer.kill(), this.etcd.kill()]);
  }

  /** Resolves once its API server is ready, which takes a quorum. */
  async powerOn(): Promise<void> {
    this.poweredOn = true;
    this.etcd.start();
    await this.etcd.untilReady();
    this.apiServer.start();
    await this.apiServer.untilReady();
  }

  /** The kubelet's part: the API server runs while its manifest is in place, and is restarted if it crashes. */
  private async superviseApiServer(): Promise<void> {
    const { apiServer } = this;
    const present = existsSync(apiServer.manifestFile);
    const appeared = present && !this.apiServerManifestSeen;
    const vanished = !present && this.apiServerManifestSeen;
    this.apiServerManifestSeen = present;
    if (!this.poweredOn) return;
    if (vanished) {
      this.settings.site.note(this.name, 'kube-apiserver.yaml was moved aside: stopping the API server');
      await apiServer.stop(STATIC_POD_GRACE_MS);
    } else if (appeared || (present && apiServer.crashed)) {
      this.settings.site.note(this.name, 'starting the API server again');
      apiServer.start();
    }
  }

  private component(program: string, tag: string, values: Flags, client: Api, probePath: string): Component {
    const command = [program, ...flags(values)];
    return new Component(
      join(this.root, 'etc/kubernetes/manifests', `${program}.yaml`),
      staticPod(this, command, tag),
      async () => (await client.request('GET', probePath, { timeoutMs: PROBE_TIMEOUT_MS })).ok,
      command,
      this.settings.site.path(`${this.name}-${program}.log`),
    );
  }

  private pki(file: string): string {
    return join(this.root, 'etc/kubernetes/pki', file);
  }

  private etcdFlags(bootstrap: EtcdBootstrap): Flags {
    const caFile = this.pki('etcd/ca.crt');
    return {
      name: this.name,
      'data-dir': this.dataDir,
      'advertise-client-urls': this.etcdUrl,
      'listen-client-urls': this.etcdUrl,
      'initial-advertise-peer-urls': this.peerUrl,
      'listen-peer-urls': this.peerUrl,
      'initial-cluster': bootstrap.members,
      'initial-cluster-state': bootstrap.state,
      'client-cert-auth': true,
      'cert-file': this.pki('etcd/server.crt'),
      'key-file': this.pki('etcd/server.key'),
      'trusted-ca-file': caFile,
      // Every lab address is on lo, so a peer's connection comes from the address that it dials.
      'experimental-peer-skip-client-san-verification': true,
      'peer-client-cert-auth': true,
      'peer-cert-file': this.pki('etcd/peer.crt'),
      'peer-key-file': this.pki('etcd/peer.key'),
      'peer-trusted-ca-file': caFile,
      'listen-metrics-urls': `http://${this.address}:2381`,
      'snapshot-count': 10_000,
    };
  }

  private apiServerFlags(): Flags {
    const { site, apiServerFlags } = this.settings;
    return {
      'advertise-address': this.address,
      'bind-address': this.address,
      'secure-port': 6443,
      'allow-privileged': true,
      'authorization-mode': 'Node,RBAC',
      'client-ca-file': site.path('ca.crt'),
      'enable-admission-plugins': 'NodeRestriction',
      'enable-bootstrap-token-auth': true,
      'etcd-servers': this.etcdUrl,
      'etcd-cafile': this.pki('etcd/ca.crt'),
      'etcd-certfile': this.pki('apiserver-etcd-client.crt'),
      'etcd-keyfile': this.pki('apiserver-etcd-client.key'),
      'kubelet-client-certificate': this.pki('kubelet-client.crt'),
      'kubelet-client-key': this.pki('kubelet-client.key'),
      'kubelet-preferred-address-types': 'InternalIP',
      'proxy-client-cert-file': this.pki('front-proxy-client.crt'),
      'proxy-client-key-file': this.pki('front-proxy-client.key'),
      'requestheader-allowed-names': 'front-proxy-client',
      'requestheader-client-ca-file': site.path('front-proxy-ca.crt'),
      'requestheader-extra-headers-prefix': 'X-Remote-Extra-',
      'requestheader-group-headers': 'X-Remote-Group',
      'requestheader-username-headers': 'X-Remote-User',
      'service-account-issuer': 'https://kubernetes.default.svc.cluster.local',
      'service-account-key-file': site.path('sa.key'),
      'service-account-signing-key-file': site.path('sa.key'),
      'service-cluster-ip-range': '10.96.0.0/16',
      'tls-cert-file': this.pki('apiserver.crt'),
      'tls-private-key-file': this.pki('apiserver.key'),
      ...apiServerFlags,
    };
  }
}

export function etcdctl(client: HostSettings['etcdClient'], hosts: Host[], args: string[]): Promise<RunResult> {
  const endpoints = hosts.map((host) => host.etcdUrl).join(',');
  const connection = flags({ endpoints, cacert: client.caFile, cert: client.certFile, key: client.keyFile });
  return run('etcdctl', [...connection, ...args]);
}
