import { describe, expect, test } from 'vitest';
import { coversHost, expiryOf, isSignedBy } from '../../../src/base/certificates.ts';
import { complete, withoutSecretPath } from '../../../src/server/identity.ts';
import { issue, makeAuthority } from '../../../src/server/issue.ts';
import { NOW } from '../../support/view.ts';

const DAY = 86_400_000;
const needs = (host, more = {}) => ({
  address: `https://${host}:8443`,
  claim: false,
  host,
  now: NOW,
  lifetime: 90 * DAY,
  ...more,
});

describe('the shared identity', () => {
  test('replicas with different hosts converge on one certificate, path and address', async () => {
    const first = await complete({}, needs('192.0.2.1'));
    const second = await complete(first.entries, needs('b.example.test'));
    expect(second.identity).toMatchObject({ path: first.identity.path, address: 'https://192.0.2.1:8443' });
    expect(second.identity.trusted).toEqual(first.identity.trusted);
    for (const host of ['192.0.2.1', 'b.example.test']) {
      expect(coversHost(second.identity.serving.cert, host)).toBe(true);
      expect((await complete(second.entries, needs(host))).entries).toEqual(second.entries);
    }
  });

  test('an IPv6 host is covered at the first try', async () => {
    const { entries } = await complete({}, needs('2001:db8::1', { address: 'https://[2001:db8::1]:8443' }));
    expect((await complete(entries, needs('2001:db8::1'))).entries).toEqual(entries);
  });

  test('a claim moves the address and nothing else', async () => {
    const { entries } = await complete({}, needs('a.example.test'));
    const claimed = await complete(entries, needs('a.example.test', { address: 'service', claim: true }));
    expect(claimed.entries).toEqual({ ...entries, address: 'service' });
  });

  test('is renewed with a third of its life left, and trusts the old CA until that expires', async () => {
    const at = (entries, days) => complete(entries, needs('a.example.test', { now: NOW + days * DAY }));
    const old = await at({}, 0);
    expect((await at(old.entries, 59)).entries).toEqual(old.entries);

    const renewed = await at(old.entries, 61);
    const { serving, trusted } = renewed.identity;
    expect(expiryOf(serving.cert)).toBe(NOW + 151 * DAY);
    expect(trusted).toEqual([...old.identity.trusted, ...serving.authorities]);
    expect(isSignedBy(serving.cert, trusted[1])).toBe(true);
    // A replica whose clock is days behind leaves the renewal alone.
    expect((await at(renewed.entries, 50)).entries).toEqual(renewed.entries);
    expect((await at(renewed.entries, 91)).identity.trusted).toEqual(serving.authorities);
  });

  test('replicas that were given different certificates trust both, and store no supplied key', async () => {
    const supply = async () => {
      const authority = await makeAuthority(NOW, DAY);
      return { ...(await issue(authority, ['a.example.test'])), authorities: [authority.cert] };
    };
    const [before, after] = [await supply(), await supply()];
    const first = await complete({}, needs('a.example.test', { supplied: before }));
    const second = await complete(first.entries, needs('a.example.test', { supplied: after }));
    expect(second.identity.trusted).toEqual([...before.authorities, ...after.authorities]);
    expect((await complete(second.entries, needs('a.example.test', { supplied: before }))).entries).toEqual(
      second.entries,
    );
    expect(JSON.stringify(second.entries)).not.toContain('PRIVATE KEY');
  });

  test.each(['path', 'ca.crt', 'ca.key', 'tls.crt', 'tls.key', 'trusted.crt', 'address'])(
    'mends a damaged %s',
    async (key) => {
      const { entries } = await complete({}, needs('a.example.test'));
      const mended = await complete({ ...entries, [key]: 'damaged' }, needs('a.example.test'));
      expect(mended.entries[key]).not.toBe('damaged');
      expect(mended.identity.trusted.some((ca) => isSignedBy(mended.identity.serving.cert, ca))).toBe(true);
    },
  );

  test('leaves a newer format alone', async () => {
    await expect(complete({ version: '2' }, needs('a.example.test'))).rejects.toThrow('newer release');
  });

  test('its path is taken out of any text', async () => {
    const { path } = (await complete({}, needs('a.example.test'))).identity;
    expect(withoutSecretPath(`Post "https://a/${path}/validate", /${path}`)).toBe(
      'Post "https://a/REDACTED/validate", /REDACTED',
    );
  });
});
