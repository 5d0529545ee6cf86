import coerce from 'semver/functions/coerce.js';
import type SemVer from 'semver/classes/semver.js';

/** `v1.33.4+build1` or `3.5.21-0` without its suffix, which marks a build and not a pre-release. */
export function versionOf(text: string | undefined): SemVer | undefined {
  return coerce(text) ?? undefined;
}

/** False for a version that is missing or unreadable. */
export function isBelow(text: string | undefined, floor: string): boolean {
  return versionOf(text)?.compare(floor) === -1;
}

export function lowestOf(versions: readonly (string | undefined)[]): SemVer | undefined {
  return versions.flatMap((text) => versionOf(text) ?? []).sort((a, b) => a.compare(b))[0];
}
