import { within } from '../base/waiting.ts';
import type { KubeClient } from '../kube/api/client.ts';
import type { ExecResult } from '../kube/api/exec.ts';
import type { Pod } from '../kube/objects/workloads.ts';
import { parseExactly } from '../saved/json.ts';
import { readEtcdctl } from './etcdctl.ts';
import type { ListedMember, MemberStatus } from './evidence.ts';
import type { Hashable } from './hasher.ts';
import type { EtcdctlPart } from './join.ts';

/** For the API server and the kubelet to start it. */
const START_MS = 4000;
/** To hash a revision, a member may read its whole database. */
const HASH_MS = 30_000;

/** It holds the credentials, and takes `--endpoints` and a subcommand after it. */
export interface EtcdctlInvocation {
  container: string;
  command: string[];
}

/** etcdctl in one etcd pod, from where it reaches every member. It only reads. */
export class PodEtcdctl {
  constructor(
    private readonly client: KubeClient,
    private readonly pod: Pod,
    private readonly invocation: EtcdctlInvocation,
    /** How long a member has to answer. */
    private readonly answerMs: number,
  ) {}

  /** Of the members that answer. etcdctl asks them in turn, and exits 1 if any does not. */
  async statuses(endpoints: readonly string[], signal: AbortSignal): Promise<MemberStatus[]> {
    const { statuses = [] } = await this.#ask(['endpoint', 'status'], endpoints, this.answerMs, signal);
    return statuses;
  }

  async members(endpoint: string, signal: AbortSignal): Promise<ListedMember[]> {
    const { members = [] } = await this.#ask(['member', 'list'], [endpoint], this.answerMs, signal);
    return members;
  }

  /** What etcdctl says when it tries to connect to `url` from this pod's host. */
  async dial(url: string, signal: AbortSignal): Promise<string> {
    return (await this.#exec(['endpoint', 'status'], [url], this.answerMs, signal)).stderr;
  }

  hashable(status: MemberStatus): Hashable {
    const { endpoint } = status;
    const connection: Hashable['connection'] = {
      value: async (key, revision, signal) => {
        const words = ['get', key, `--rev=${revision}`, '--print-value-only'];
        return (await this.#run(words, [endpoint], this.answerMs, signal)).trim();
      },
      hash: async (revision, signal) => {
        const { hashes } = await this.#ask(['endpoint', 'hashkv', `--rev=${revision}`], [endpoint], HASH_MS, signal);
        if (!hashes?.[0]) throw new Error(`${endpoint} gave no hash`);
        // Before 3.6 the answer names the newest revision, and not the one that was hashed.
        return { ...hashes[0], revision };
      },
    };
    return { status, connection };
  }

  async #ask(words: string[], endpoints: readonly string[], eachMs: number, signal: AbortSignal): Promise<EtcdctlPart> {
    const printed = await this.#run([...words, '--write-out=json'], endpoints, eachMs, signal);
    return readEtcdctl(parseExactly(printed)) ?? {};
  }

  async #run(words: string[], endpoints: readonly string[], eachMs: number, signal: AbortSignal): Promise<string> {
    const { stdout, stderr, failure } = await this.#exec(words, endpoints, eachMs, signal);
    if (failure === undefined || stdout.trim() !== '') return stdout;
    const lastLine = stderr.trim().split('\n').at(-1);
    throw new Error(`etcdctl in ${this.pod.metadata.name} failed: ${lastLine || failure}`);
  }

  async #exec(words: string[], endpoints: readonly string[], eachMs: number, signal: AbortSignal): Promise<ExecResult> {
    const { container, command } = this.invocation;
    const flags = [`--endpoints=${endpoints.join()}`, `--command-timeout=${Math.ceil(eachMs)}ms`];
    // A command on a saved cluster never loads the Kubernetes client.
    const { exec } = await import('../kube/api/exec.ts');
    return within(START_MS + eachMs * endpoints.length, signal, (bounded) =>
      exec(this.client, this.pod, container, [...command, ...flags, ...words], bounded),
    );
  }
}
