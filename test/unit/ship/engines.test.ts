import { readFileSync } from 'node:fs';
import { minVersion, satisfies } from 'semver';
import { expect, test } from 'vitest';

const { packages } = JSON.parse(readFileSync(new URL('../../../package-lock.json', import.meta.url), 'utf8'));

// The overrides in package.json hold ESLint's cache at the last releases for which this is true.
test('npm ci warns of no package on the oldest Node.js that is allowed', () => {
  const oldest = minVersion(packages[''].engines.node);
  const warned = Object.entries(packages).filter(
    ([, { engines, deprecated }]) => deprecated || !satisfies(oldest, engines?.node ?? '*'),
  );

  expect(warned.map(([path]) => path)).toEqual([]);
});
