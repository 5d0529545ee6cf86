import { isIP } from 'node:net';
import { checkServerIdentity } from 'node:tls';
import { Client, type ClientUnaryCall, credentials, type ServiceError, status as Code } from '@grpc/grpc-js';
import { hostnameOf, joinHostPort, portOf } from '../base/urls.ts';
import type { ListedMember, MemberHash, MemberStatus } from './evidence.ts';
import { codecOf, type Methods } from './messages.ts';

/** PEM. */
export interface EtcdTls {
  ca?: Buffer;
  cert?: Buffer;
  key?: Buffer;
}

/** A local port that leads to one member. */
export interface Tunnel {
  port: number;
  /** Why it last failed, which gRPC sees only as a closed connection. */
  readonly failure: Error | undefined;
  close(): void;
}

/** Silent for longer than this, a connection is more likely half-open than slow. */
const SLOW_MS = 10_000;

/** gRPC to one etcd member. Each call rejects with a short cause once `signal` aborts. */
export class EtcdConnection {
  readonly #client: Client;
  readonly #calls = new Set<ClientUnaryCall>();
  #broken = false;
  #silentSince: number | undefined;

  constructor(
    readonly endpoint: string,
    tls: EtcdTls,
    private readonly tunnel?: Tunnel,
  ) {
    const hostname = hostnameOf(endpoint);
    const direct = joinHostPort(hostname, portOf(endpoint));
    const secure = tunnel !== undefined || !endpoint.startsWith('http://');
    const dialsAddress = tunnel !== undefined || isIP(hostname) !== 0;
    const security = secure
      ? credentials.createSsl(tls.ca, tls.key, tls.cert, {
          // A port-forward is addressed to a pod, whose name is not in the certificate. The CA is still verified.
          checkServerIdentity: (_, certificate) => (tunnel ? undefined : checkServerIdentity(hostname, certificate)),
        })
      : credentials.createInsecure();
    this.#client = new Client(tunnel ? `127.0.0.1:${tunnel.port}` : direct, security, {
      // TLS may not name an IP address as the server.
      ...(secure && dialsAddress && { 'grpc.ssl_target_name_override': 'localhost' }),
      'grpc.enable_http_proxy': 0,
      'grpc.enable_channelz': 0,
      'grpc.service_config_disable_resolution': 1,
      // A shared subchannel would remember that the member was down, and fail the next probe unasked.
      'grpc.use_local_subchannel_pool': 1,
    });
  }

  /** It is open and has not failed, though it may have been too slow for its callers. */
  get reusable(): boolean {
    if (this.#broken) return false;
    return this.#silentSince === undefined || performance.now() - this.#silentSince < SLOW_MS;
  }

  async members(signal: AbortSignal): Promise<ListedMember[]> {
    const { members } = await this.#call('memberList', {}, signal);
    return members.map((member) => ({ ...member, id: BigInt(member.id) }));
  }

  async status(signal: AbortSignal): Promise<MemberStatus> {
    const { header, leader, appliedIndex, ...rest } = await this.#call('status', {}, signal);
    return {
      ...rest,
      endpoint: this.endpoint,
      memberId: BigInt(header.memberId),
      clusterId: BigInt(header.clusterId),
      leader: BigInt(leader),
      revision: Number(header.revision),
      appliedIndex: Number(appliedIndex),
      dbSize: Number(rest.dbSize),
      dbSizeInUse: Number(rest.dbSizeInUse),
      dbSizeQuota: Number(rest.dbSizeQuota),
    };
  }

  /** A linearizable read, which only a member that is in touch with a quorum can serve. */
  async read(signal: AbortSignal): Promise<void> {
    try {
      await this.#call('range', { key: 'health', countOnly: true }, signal);
    } catch (error) {
      // Permissions are checked after the quorum has been.
      if (((error as Error).cause as ServiceError | undefined)?.code !== Code.PERMISSION_DENIED) throw error;
    }
  }

  /** A key's text at a revision, where 0 is the newest. */
  async value(key: string, revision: number, signal: AbortSignal): Promise<string | undefined> {
    return (await this.#call('range', { key, revision }, signal)).entries[0]?.value;
  }

  /** Reads the whole database, unless the member has stored the hash of this revision. */
  async hash(revision: number, signal: AbortSignal): Promise<Omit<MemberHash, 'memberId'>> {
    const { hash, compactRevision } = await this.#call('hashKv', { revision }, signal);
    return { endpoint: this.endpoint, revision, hash, compactRevision: Number(compactRevision) };
  }

  /** Only the leader accepts it. */
  async moveLeader(heir: bigint, signal: AbortSignal): Promise<void> {
    await this.#call('moveLeader', { id: String(heir) }, signal);
  }

  close(): void {
    this.#broken = true;
    // gRPC would keep the socket until they end.
    for (const call of this.#calls) call.cancel();
    this.#client.close();
    this.tunnel?.close();
  }

  #call<M extends keyof Methods>(
    method: M,
    request: Methods[M]['request'],
    signal: AbortSignal,
  ): Promise<Methods[M]['response']> {
    const { path, encode, decode } = codecOf(method);
    return new Promise((resolve, reject) => {
      const cancel = (): void => call.cancel();
      const call = this.#client.makeUnaryRequest(path, encode, decode, request, (error, response) => {
        signal.removeEventListener('abort', cancel);
        this.#calls.delete(call);
        if (response) {
          this.#silentSince = undefined;
          resolve(response);
          return;
        }
        this.#silentSince ??= performance.now();
        if (!signal.aborted) this.#broken = true;
        const cause = signal.aborted ? 'no answer in time' : shortCauseOf(error);
        reject(this.tunnel?.failure ?? new Error(cause, { cause: error }));
      });
      this.#calls.add(call);
      if (signal.aborted) cancel();
      else signal.addEventListener('abort', cancel);
    });
  }
}

/** Without the words that gRPC puts around a connection's error. */
function shortCauseOf(error: ServiceError | null): string | undefined {
  const details = error?.details.replace(/^No connection established\. Last error: | ?Resolution note:.*/gs, '');
  return details?.trim().replace(/\.$/, '');
}
