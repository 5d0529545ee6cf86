import type { V1Endpoints } from '@kubernetes/client-node';
import { Balancer } from './balancer.ts';
import { follow } from './follow.ts';
import { skipEntries } from './diverge.ts';
import { etcdctl, Host, type HostSettings } from './host.ts';
import { outputOf, type RunResult } from './process.ts';
import { repeat, until } from './wait.ts';

export interface Member {
  /** In hexadecimal, as etcdctl takes it. */
  id: string;
  /** Empty until it has started. */
  name: string;
  peerUrl: string;
  learner: boolean;
}

const SKIPPED_ENTRIES = 60;

/** The hosts, their etcd cluster, and the balancer in front of their API servers. */
export class ControlPlane {
  /** Every host there has been, oldest first. */
  readonly hosts: Host[] = [];
  /** Sends everything to the oldest ready host, so that the lab's own clients read their own writes. */
  readonly balancer: Balancer;

  constructor(
    private readonly settings: HostSettings,
    address: string,
  ) {
    const { site } = settings;
    const backends = (): string[] => {
      const balanced = this.hosts.filter((host) => host.balanced);
      const ready = balanced.filter((host) => host.apiServer.ready && host.etcd.ready);
      return (ready.length > 0 ? ready : balanced).map((host) => `${host.address}:6443`);
    };
    this.balancer = new Balancer({ name: site.apiName, address, port: 6443, backends, policy: 'first' });
    site.addName(site.apiName, address);
    site.onStop(() => this.balancer.stop());
  }

  async start(count: number): Promise<void> {
    const { site } = this.settings;
    const planned = Array.from({ length: count }, (_, index) => ({
      name: `cp-${index + 1}`,
      address: site.hostAddress(index + 1),
    }));
    const members = planned.map(({ name, address }) => `${name}=https://${address}:2380`).join(',');
    for (const { name, address } of planned) {
      this.hosts.push(await Host.create(this.settings, name, address, { members, state: 'new' }));
    }
    await this.balancer.start();
    const prune = (): Promise<void> => Promise.resolve(this.balancer.prune());
    repeat(100, site.signal, prune, (error) => site.note('balancer', error));
    await Promise.all(this.hosts.map((host) => host.powerOn()));
  }

  /** Adds a host as kubeadm does: its member joins as a learner and is promoted, then its API server starts. */
  async join(): Promise<Host> {
    const name = `cp-${this.hosts.length + 1}`;
    const address = this.settings.site.hostAddress(this.hosts.length + 1);
    const peerUrl = `https://${address}:2380`;
    const find = async (): Promise<Member | undefined> => (await this.members()).find((m) => m.peerUrl === peerUrl);
    // etcd refuses a change of members until all of them have been connected for 5 s.
    const { id } = await until(`etcd to take ${name} as a learner`, async () => {
      if (!(await find())) outputOf(await this.etcdctl(['member', 'add', name, '--learner', `--peer-urls=${peerUrl}`]));
      return find();
    });
    const members = (await this.members()).map((member) => `${member.name || name}=${member.peerUrl}`).join(',');
    const host = await Host.create(this.settings, name, address, { members, state: 'existing' });
    host.etcd.start();
    await until(`${name} to be promoted`, async () => {
      return (await find())?.learner === false || outputOf(await this.etcdctl(['member', 'promote', id]));
    });
    this.hosts.push(host);
    await host.powerOn();
    return host;
  }

  /** Waits until the `kubernetes` endpoints list the ready API servers and no others. They update it every 10 s. */
  async untilInRotation(): Promise<void> {
    await until(
      'the endpoints to list the ready API servers',
      async () => {
        const listed = serversIn(await this.settings.admin.get<V1Endpoints>('Endpoints', 'default/kubernetes'));
        return this.hosts.every((host) => host.apiServer.ready === listed.includes(host.url));
      },
      60_000,
    );
  }

  /** Calls back with the URLs in the `kubernetes` endpoints, now and at every change, until the lab stops. */
  followRotation(listener: (servers: string[]) => void): void {
    const path = '/api/v1/namespaces/default/endpoints?fieldSelector=metadata.name=kubernetes';
    follow<V1Endpoints>(this.settings.site, this.settings.admin, path, (endpoints) => listener(serversIn(endpoints)));
  }

  /** etcdctl against the given hosts; by default, those whose member is ready. */
  etcdctl(args: string[], hosts: Host[] = this.readyMembers()): Promise<RunResult> {
    return etcdctl(this.settings.etcdClient, hosts, args);
  }

  async members(): Promise<Member[]> {
    const lines = outputOf(await this.etcdctl(['member', 'list'])).trim();
    return lines.split('\n').map((line) => {
      const [id = '', , name = '', peerUrl = '', , learner] = line.split(', ');
      return { id, name, peerUrl, learner: learner === 'true' };
    });
  }

  async leader(): Promise<Host | undefined> {
    const { stdout } = await this.etcdctl(['endpoint', 'status']);
    const rows = stdout.split('\n').map((line) => line.split(', '));
    const url = rows.find(([, , , , isLeader]) => isLeader === 'true')?.[0];
    return this.hosts.find((host) => host.etcdUrl === url);
  }

  async moveLeader(to: Host): Promise<void> {
    await until(`${to.name} to lead`, async () => {
      const leader = await this.leader();
      if (leader && leader !== to) outputOf(await leader.etcdctl(['move-leader', await this.memberId(to)]));
      return leader === to;
    });
  }

  /** Removes the host's member, whose etcd then exits. Its API server is left running. */
  async removeMember(host: Host, timeoutMs?: number): Promise<void> {
    this.stopUsing(host);
    const removed = async (): Promise<boolean> => {
      const member = (await this.members()).find(({ peerUrl }) => peerUrl === host.peerUrl);
      const others = this.readyMembers().filter((other) => other !== host);
      if (member) outputOf(await this.etcdctl(['member', 'remove', member.id], others));
      return true;
    };
    await until(`the member of ${host.name} to be removed`, removed, timeoutMs);
  }

  /**
   * Makes a member hold different data while every health check passes: it is told that it has already applied the
   * next entries, and so skips them. Its API server then serves an old ConfigMap default/diverged.
   */
  async diverge(host: Host): Promise<void> {
    const { admin } = this.settings;
    const metadata = { name: 'diverged', namespace: 'default' };
    const write = (value: number): Promise<void> =>
      admin.apply({ apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { value: String(value) } });
    this.stopUsing(host);
    await write(0);
    await until(`${host.name} to hold the first value`, () => host.api.get('ConfigMap', 'default/diverged'));
    await host.etcd.stop(15_000);

    skipEntries(host.dataDir, SKIPPED_ENTRIES);
    for (let value = 1; value <= SKIPPED_ENTRIES + 10; value++) await write(value);
    host.etcd.start();
    await host.etcd.untilReady();
    await host.apiServer.untilReady();
  }

  /** Keeps the lab's own clients away from an API server that is about to hang or to answer wrongly. */
  private stopUsing(host: Host): void {
    host.balanced = false;
    this.balancer.prune();
  }

  private async memberId(host: Host): Promise<string> {
    const member = (await this.members()).find(({ peerUrl }) => peerUrl === host.peerUrl);
    if (!member) throw new Error(`${host.name} has no member.`);
    return member.id;
  }

  private readyMembers(): Host[] {
    const ready = this.hosts.filter((host) => host.etcd.ready);
    return ready.length > 0 ? ready : this.hosts;
  }
}

/** The URLs of the API servers in the `kubernetes` endpoints. */
export function serversIn(endpoints: V1Endpoints | undefined): string[] {
  return (endpoints?.subsets ?? []).flatMap((subset) => subset.addresses ?? []).map(({ ip }) => `https://${ip}:6443`);
}
