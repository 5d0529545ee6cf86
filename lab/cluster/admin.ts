import { existsSync, readFileSync } from 'node:fs';
import { parse } from 'yaml';
import { Api } from '../api.ts';
import { outputOf, run, type RunOptions, type RunResult } from '../process.ts';
import { addressOf, API_PORT, type HostName } from './layout.ts';

interface AdminKubeconfig {
  clusters: [{ cluster: { server: string; 'certificate-authority-data': string } }];
  users: [{ user: { 'client-certificate-data': string; 'client-key-data': string } }];
}

export interface CommandOptions extends RunOptions {
  /** Talk to this host's API server, and not to the balancer, which takes seconds to notice a broken one. */
  via?: HostName;
}

/** A cluster's administrator, with the tools that one uses. */
export class Admin {
  /** Through the balancer, where there is one. */
  readonly api: Api;
  /** The cluster's CA, and the administrator's certificate. */
  readonly tls: { ca: string; cert: string; key: string };

  constructor(readonly kubeconfig: string) {
    if (!existsSync(kubeconfig)) throw new Error('There is no cluster here. Use: npm run cluster -- run COMMAND');
    const { clusters, users } = parse(readFileSync(kubeconfig, 'utf8')) as AdminKubeconfig;
    const [[{ cluster }], [{ user }]] = [clusters, users];
    const credentials = { cert: atob(user['client-certificate-data']), key: atob(user['client-key-data']) };
    this.tls = { ca: atob(cluster['certificate-authority-data']), ...credentials };
    this.api = Api.connect(cluster.server, this.tls.ca, credentials);
  }

  /** The administrator's client, at one host's API server. */
  apiAt(host: HostName): Api {
    return this.api.at(serverOf(host));
  }

  run(program: string, args: string[], options?: RunOptions): Promise<RunResult> {
    return run(program, args, { ...options, env: { KUBECONFIG: this.kubeconfig, ...options?.env } });
  }

  kubectl(args: string[], { via, ...options }: CommandOptions = {}): Promise<RunResult> {
    return this.run('kubectl', [...(via ? [`--server=${serverOf(via)}`] : []), ...args], options);
  }

  /** The output of a kubectl command that has to succeed. */
  async must(args: string[], options?: CommandOptions): Promise<string> {
    return outputOf(await this.kubectl(args, options));
  }

  /** The product's command line, as built in dist/. */
  interlock(args: string[], options?: RunOptions): Promise<RunResult> {
    return this.run('interlock', args, options);
  }

  /** The last lines of what kubectl prints, whether or not it succeeds. */
  async show(...args: string[]): Promise<string> {
    const { stdout, stderr } = await this.kubectl(args, { timeoutMs: 10_000 });
    return (stdout + stderr).trimEnd().split('\n').slice(-60).join('\n');
  }
}

function serverOf(host: HostName): string {
  return `https://${addressOf(host)}:${API_PORT}`;
}
