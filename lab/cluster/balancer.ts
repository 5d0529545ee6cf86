import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { outputOf, run } from '../process.ts';
import { until } from '../wait.ts';
import {
  addressOf,
  API_PORT,
  CONTROL_PLANE_NAMES,
  GATEWAY,
  type HostName,
  INSIDE,
  POD_SUBNET,
  WORKER_NAMES,
} from './layout.ts';

interface ApiBalancerOptions {
  hosts?: readonly HostName[];
  /** Closes each connection from the pod network. */
  refusePods?: boolean;
}

/** A haproxy on the bridge, outside every host. */
export class Balancer {
  readonly address = GATEWAY;

  private constructor(
    readonly port: number,
    private readonly pid: number,
  ) {}

  /** In front of the API servers, with the checks of kubeadm's guide to high availability. */
  static forApi(
    port: number,
    { hosts = CONTROL_PLANE_NAMES, refusePods = false }: ApiBalancerOptions = {},
  ): Promise<Balancer> {
    return Balancer.start(port, [
      ...(refusePods ? [`tcp-request connection reject if { src ${POD_SUBNET} }`] : []),
      'option httpchk GET /readyz',
      'default-server check check-ssl verify none inter 2s fall 2 rise 2',
      ...hosts.map((host) => `server ${host} ${addressOf(host)}:${API_PORT}`),
    ]);
  }

  /** The cluster's own address leads to these hosts alone from now on, and each of its clients connects again. */
  static async serveApiFrom(hosts: readonly HostName[] = CONTROL_PLANE_NAMES): Promise<void> {
    await Balancer.on(API_PORT).stop();
    await Balancer.forApi(API_PORT, { hosts });
  }

  /** In front of the workers, as a cloud's is for a Local policy: it follows kube-proxy's health check, and never retries. */
  static forNodePort(nodePort: number, healthCheckNodePort: number): Promise<Balancer> {
    return Balancer.start(nodePort, [
      'retries 0',
      'option httpchk GET /healthz',
      `default-server check port ${healthCheckNodePort} inter 1s fall 3 rise 1`,
      ...WORKER_NAMES.map((host) => `server ${host} ${addressOf(host)}:${nodePort}`),
    ]);
  }

  private static async start(port: number, settings: string[]): Promise<Balancer> {
    const stem = stemOf(port);
    const timeouts = ['timeout connect 3s', 'timeout client 1h', 'timeout server 1h'];
    const listen = ['listen balancer', `bind ${GATEWAY}:${port}`, 'mode tcp', 'balance roundrobin'];
    writeFileSync(`${stem}.cfg`, ['global', 'maxconn 2000', ...listen, ...timeouts, ...settings, ''].join('\n'));
    outputOf(await run('haproxy', ['-D', '-f', `${stem}.cfg`, '-p', `${stem}.pid`]));
    return Balancer.on(port);
  }

  /** The one that was last started on that port. */
  static on(port: number): Balancer {
    return new Balancer(port, Number(readFileSync(`${stemOf(port)}.pid`, 'utf8')));
  }

  /** Closes every connection through it. */
  async stop(): Promise<void> {
    const running = (): boolean => existsSync(`/proc/${this.pid}`);
    if (running()) process.kill(this.pid, 'SIGKILL');
    await until('haproxy to end', () => !running());
  }
}

function stemOf(port: number): string {
  return join(INSIDE.state, `balancer-${port}`);
}
