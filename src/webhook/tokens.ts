import { createLocalJWKSet, errors, type JSONWebKeySet, jwtVerify } from 'jose';
import type { KubeClient } from '../kube/api/client.ts';

interface Expected {
  /** The cluster's own, unless given. */
  issuer?: string;
  audience: string;
  subjects: string[];
}

interface Published {
  issuer: string;
  keys: ReturnType<typeof createLocalJWKSet>;
}

/** What an API server signs ServiceAccount tokens with. */
const ALGORITHMS = ['RS256', 'ES256', 'ES384', 'ES512'];
const KEYS_LAST_MS = 5 * 60_000;
/** However many unknown keys callers name, the API server is asked no more often than this. */
const COOLDOWN_MS = 5000;
const CLOCK_TOLERANCE_SECONDS = 30;

/** Verifies ServiceAccount tokens against the keys that the cluster publishes. */
export class TokenVerifier {
  #known: Published | undefined;
  #fetch: { at: number; result: Promise<Published> } | undefined;

  constructor(private readonly client: Pick<KubeClient, 'text'>) {}

  /** Rejects with the cause. */
  async verify(token: string, expected: Expected): Promise<void> {
    // The keys in hand stay in use while the API server cannot be asked.
    if (this.#known) this.#refresh(KEYS_LAST_MS).catch(() => undefined);
    try {
      await verifyWith(this.#known ?? (await this.#refresh(COOLDOWN_MS)), token, expected);
    } catch (error) {
      if (!(error instanceof errors.JWKSNoMatchingKey)) throw error;
      await verifyWith(await this.#refresh(COOLDOWN_MS), token, expected);
    }
  }

  #refresh(olderThanMs: number): Promise<Published> {
    if (!this.#fetch || performance.now() - this.#fetch.at > olderThanMs) {
      this.#fetch = { at: performance.now(), result: this.#download() };
    }
    return this.#fetch.result;
  }

  async #download(): Promise<Published> {
    const get = async <T>(path: string): Promise<T> =>
      JSON.parse(await this.client.text(path, { timeoutMs: 2000 })) as T;
    const [{ issuer }, keys] = await Promise.all([
      get<{ issuer?: string }>('/.well-known/openid-configuration'),
      get<JSONWebKeySet>('/openid/v1/jwks'),
    ]);
    if (!issuer) throw new Error('the cluster publishes no token issuer');
    this.#known = { issuer, keys: createLocalJWKSet(keys) };
    return this.#known;
  }
}

async function verifyWith({ issuer, keys }: Published, token: string, expected: Expected): Promise<void> {
  const { payload } = await jwtVerify(token, keys, {
    issuer: expected.issuer ?? issuer,
    audience: expected.audience,
    algorithms: ALGORITHMS,
    requiredClaims: ['exp', 'sub'],
    clockTolerance: CLOCK_TOLERANCE_SECONDS,
  });
  if (!expected.subjects.includes(payload.sub ?? '')) throw new Error('its subject is not listed');
}
