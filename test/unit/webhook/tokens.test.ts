import { exportJWK, generateKeyPair, SignJWT, UnsecuredJWT } from 'jose';
import { afterEach, expect, test, vi } from 'vitest';
import { TokenVerifier } from '../../../src/webhook/tokens.ts';

const CLAIMS = { iss: 'https://issuer.example.test', aud: 'kube-interlock', sub: 'caller', exp: 4_000_000_000 };
const EXPECTED = { audience: 'kube-interlock', subjects: ['caller'] };

async function signer(kid) {
  const { publicKey, privateKey } = await generateKeyPair('ES256');
  const sign = (claims = {}) =>
    new SignJWT({ ...CLAIMS, ...claims }).setProtectedHeader({ alg: 'ES256', kid }).sign(privateKey);
  return { jwk: { ...(await exportJWK(publicKey)), kid }, sign };
}

function publishing(keys) {
  const text = vi.fn(async (path) => JSON.stringify(path.endsWith('jwks') ? { keys } : { issuer: CLAIMS.iss }));
  return { text, verifier: new TokenVerifier({ text }) };
}

afterEach(() => vi.useRealTimers());

test.each([
  [{ iss: 'https://other.example.test' }, '"iss"'],
  [{ aud: 'other' }, '"aud"'],
  [{ sub: 'other' }, 'subject'],
  [{ exp: 1000 }, '"exp"'],
  [{ exp: undefined }, '"exp"'],
])('a token with %j is refused', async (claims, cause) => {
  const { jwk, sign } = await signer('a');
  const { verifier } = publishing([jwk]);
  await verifier.verify(await sign(), EXPECTED);
  await expect(verifier.verify(await sign(claims), EXPECTED)).rejects.toThrow(cause);
});

test('a token that the cluster did not sign is refused', async () => {
  const { verifier } = publishing([(await signer('a')).jwk]);
  await expect(verifier.verify(await (await signer('a')).sign(), EXPECTED)).rejects.toThrow('signature');
  await expect(verifier.verify(new UnsecuredJWT(CLAIMS).encode(), EXPECTED)).rejects.toThrow('alg');
});

test('a new key is fetched, but unknown keys cannot flood the API server', async () => {
  vi.useFakeTimers({ toFake: ['performance'] });
  const [old, added] = [await signer('old'), await signer('new')];
  const keys = [old.jwk];
  const { verifier, text } = publishing(keys);
  for (let round = 0; round < 5; round++) await expect(verifier.verify(await added.sign(), EXPECTED)).rejects.toThrow();
  expect(text).toHaveBeenCalledTimes(2);
  keys.push(added.jwk);
  vi.advanceTimersByTime(6000);
  await verifier.verify(await added.sign(), EXPECTED);

  text.mockRejectedValue(new Error('the API server is away'));
  vi.advanceTimersByTime(3_600_000);
  await verifier.verify(await old.sign(), EXPECTED);
});
