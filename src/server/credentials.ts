import { timingSafeEqual } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import { coversHost, expiryOf, type ServingCertificate } from '../base/certificates.ts';
import { InputError } from '../base/errors.ts';
import { FailureLog } from '../base/failure-log.ts';
import type { Sources } from '../topology/sources.ts';
import { type Address, hostOf } from './address.ts';
import { readCertDir } from './cert-dir.ts';
import { type Identity, isDueForRenewal, shareIdentity } from './identity.ts';

export interface CredentialsOptions extends Pick<Sources, 'client' | 'config' | 'now' | 'namespace'> {
  address: Address;
  /** A supplied certificate. Without one, the guard makes its own. */
  certDir: string | undefined;
  log: Logger;
}

/** How long API servers get to load a new CA or path, and stop using the old one. */
const OVERLAP_MS = 5000;

/** This replica's copy of the shared identity, and the certificate that it is safe to present. */
export class Credentials {
  identity: Identity | undefined;
  presented: ServingCertificate | undefined;

  readonly #host: string;
  readonly #badFiles: FailureLog;
  #supplied: ServingCertificate | undefined;
  #paths: { bytes: Buffer; until: number }[] = [];
  #registeredAt = new Map<string, number>();
  #queue: Promise<unknown> = Promise.resolve();

  constructor(private readonly options: CredentialsOptions) {
    this.#host = hostOf(options.address, options.namespace);
    this.#badFiles = new FailureLog(options.log, 'supplied certificate refused; keeping the previous one');
  }

  /** Whether the registration points at this replica's own address. */
  get addressed(): boolean {
    return this.identity?.address === this.options.address;
  }

  /** Throws an InputError only while there is no earlier certificate to keep. */
  async readSupplied(): Promise<void> {
    const { certDir, now } = this.options;
    if (certDir === undefined) return;
    try {
      const found = await readCertDir(certDir);
      if (!coversHost(found.cert, this.#host)) throw new InputError(`${certDir}: tls.crt does not cover ${this.#host}`);
      if (expiryOf(found.cert) < now()) throw new InputError(`${certDir}: tls.crt has expired`);
      this.#supplied = found;
      this.#badFiles.over();
    } catch (error) {
      if (!this.#supplied) throw error;
      this.#badFiles.report(error);
    }
  }

  /** Reads the files and the Secret again, renewing what is due. `claim` points the registration at this replica. */
  refresh(signal: AbortSignal, claim = false): Promise<Identity> {
    // One at a time, so that an older read never replaces a newer one.
    const refreshed = this.#queue.then(async () => {
      const { client, namespace, address, config, now } = this.options;
      await this.readSupplied();
      const { lifetime } = config().certificate;
      const needs = { address, claim, host: this.#host, supplied: this.#supplied, now: now(), lifetime };
      return this.#adopt(await shareIdentity(client, namespace, needs, signal));
    });
    this.#queue = refreshed.catch(() => undefined);
    return refreshed;
  }

  /** Like `refresh`, but asks the API server only if the files or the clock call for a change to the Secret. */
  async review(signal: AbortSignal): Promise<Identity> {
    await this.readSupplied();
    const { identity } = this;
    if (!identity || this.#isOutdated(identity)) return this.refresh(signal);
    return this.#adopt(identity);
  }

  /** Both configurations were seen to hold this bundle. */
  noteRegistered(trusted: readonly string[]): void {
    this.#registeredAt = new Map(trusted.map((cert) => [cert, this.#registeredAt.get(cert) ?? performance.now()]));
  }

  readonly acceptsPath = (path: string): boolean => {
    // The path's length is no secret.
    const offered = Buffer.from(path);
    return this.#paths.some(
      ({ bytes, until }) =>
        bytes.length === offered.length && timingSafeEqual(bytes, offered) && performance.now() < until,
    );
  };

  #isOutdated({ serving, trusted }: Identity): boolean {
    const now = this.options.now();
    if (trusted.some((cert) => expiryOf(cert) <= now && !serving.authorities.includes(cert))) return true;
    if (this.#supplied) return !isDeepStrictEqual(this.#supplied, serving);
    return isDueForRenewal(serving.cert, now, this.options.config().certificate.lifetime);
  }

  #adopt(identity: Identity): Identity {
    if (identity.path !== this.identity?.path) {
      const former = this.#paths.slice(0, 1).map(({ bytes }) => ({ bytes, until: performance.now() + OVERLAP_MS }));
      this.#paths = [{ bytes: Buffer.from(identity.path), until: Infinity }, ...former];
    }
    this.identity = identity;
    if (identity.serving.cert !== this.presented?.cert && !this.#mustWaitFor(identity)) {
      this.presented = identity.serving;
      const expires = new Date(expiryOf(identity.serving.cert)).toISOString();
      this.options.log.info({ expires }, 'serving certificate loaded');
    }
    return identity;
  }

  /** A certificate from a new CA waits until API servers trust that CA, for as long as the old one still works. */
  #mustWaitFor({ serving, trusted }: Identity): boolean {
    const old = this.presented;
    if (!old || expiryOf(old.cert) < this.options.now()) return false;
    const isOldTrusted = old.authorities.every((cert) => trusted.includes(cert));
    if (!isOldTrusted) return false;
    const newAuthorities = serving.authorities.filter((cert) => !old.authorities.includes(cert));
    return !newAuthorities.every((cert) => this.#isLoadedByApiServers(cert));
  }

  #isLoadedByApiServers(authority: string): boolean {
    const registeredAt = this.#registeredAt.get(authority);
    return registeredAt !== undefined && performance.now() - registeredAt >= OVERLAP_MS;
  }
}
