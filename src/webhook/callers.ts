import { readFile } from 'node:fs/promises';
import type { IncomingMessage } from 'node:http';
import type { TLSSocket } from 'node:tls';
import type { Logger } from 'pino';
import { splitBundle } from '../base/certificates.ts';
import { causeOf, InputError } from '../base/errors.ts';
import type { Config } from '../config/config.ts';
import type { KubeClient } from '../kube/api/client.ts';
import { TokenVerifier } from './tokens.ts';

type CallerSettings = Config['callers'];

const LOG_EVERY_MS = 10_000;

/** Decides whether a review comes from the API server. With both ways configured, either one is enough. */
export class Callers {
  #tokens: TokenVerifier | undefined;
  #loggedAt = -Infinity;

  constructor(
    private readonly client: KubeClient | undefined,
    private readonly config: () => Config,
    private readonly log: Logger,
  ) {}

  readonly authenticate = async (request: IncomingMessage): Promise<boolean> => {
    const { clientCertificate, token } = this.config().callers;
    if (!clientCertificate && !token) return true;
    const faults: string[] = [];
    if (clientCertificate) {
      const fault = faultInCertificate(request.socket as TLSSocket, clientCertificate);
      if (!fault) return true;
      faults.push(fault);
    }
    if (token) {
      const fault = await this.#faultInToken(request, token);
      if (!fault) return true;
      faults.push(fault);
    }
    if (performance.now() - this.#loggedAt > LOG_EVERY_MS) {
      this.#loggedAt = performance.now();
      this.log.warn({ from: request.socket.remoteAddress, cause: faults.join('; ') }, 'caller not authenticated');
    }
    return false;
  };

  async #faultInToken(
    { headers }: IncomingMessage,
    settings: NonNullable<CallerSettings['token']>,
  ): Promise<string | undefined> {
    const { client } = this;
    const bearer = /^Bearer (\S+)$/i.exec(headers.authorization ?? '')?.[1];
    if (!bearer) return 'no bearer token';
    if (!client) return 'a saved cluster has no keys to check a token against';
    this.#tokens ??= new TokenVerifier(client);
    try {
      await this.#tokens.verify(bearer, settings);
      return undefined;
    } catch (error) {
      return `bearer token: ${causeOf(error)}`;
    }
  }
}

/** The authorities that TLS checks a client's certificate against. */
export async function readClientAuthorities({ clientCertificate }: CallerSettings): Promise<string[]> {
  if (!clientCertificate) return [];
  const text = await readFile(clientCertificate.caFile, 'utf8').catch((error: unknown) => {
    throw new InputError(`callers.clientCertificate.caFile: ${causeOf(error)}`);
  });
  const authorities = splitBundle(text);
  if (authorities.length > 0) return authorities;
  throw new InputError(`callers.clientCertificate.caFile: ${clientCertificate.caFile} holds no PEM certificate`);
}

function faultInCertificate(socket: TLSSocket, { names }: { names: string[] }): string | undefined {
  const { subject } = socket.getPeerCertificate() as { subject?: { CN?: string | string[] } };
  if (!subject) return 'no client certificate';
  if (!socket.authorized) return `client certificate: ${String(socket.authorizationError)}`;
  return names.some((name) => name === subject.CN) ? undefined : 'client certificate: its common name is not listed';
}
