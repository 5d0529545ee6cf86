import { parseDuration } from '../base/duration.ts';
import { InputError } from '../base/errors.ts';
import { didYouMean } from '../base/suggest.ts';
import type { RuleId } from '../config/config.ts';
import type { KubeObject } from '../kube/objects/fields.ts';
import { selects } from '../kube/selectors.ts';

export function durationFlag(flag: string, text: string): number {
  const ms = parseDuration(text);
  if (ms === undefined) throw new InputError(`${flag} takes a duration with a unit, such as 90s or 30m, not "${text}"`);
  return ms;
}

export function countFlag(flag: string, text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InputError(`${flag} takes a whole number from 1 up, not "${text}"`);
  return Number(text);
}

/** A time given as how long ago it was, as a date (in UTC), or in RFC 3339. */
export function timeFlag(flag: string, text: string, now: number): number {
  const ago = parseDuration(text);
  if (ago !== undefined) return Math.max(0, now - ago);
  const time = /^\d{4}-\d\d-\d\d(T\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d))?$/i.test(text) ? Date.parse(text) : NaN;
  if (!Number.isNaN(time)) return time;
  throw new InputError(`${flag} takes a duration such as 2h, or a time such as 2026-01-05T12:00:00Z, not "${text}"`);
}

export function ruleNamed(name: string, ids: readonly RuleId[]): RuleId {
  if (ids.includes(name)) return name;
  throw new InputError(`no rule is named "${name}".${didYouMean(name, ids) || ' "interlock explain" lists them'}`);
}

const KEY = String.raw`(?<key>[\w./-]+)`;
const VALUES = String.raw`(?<values>[\w.\s,-]*)`;
const REQUIREMENTS: [RegExp, string][] = [
  [new RegExp(`^${KEY}$`), 'Exists'],
  [new RegExp(String.raw`^!\s*${KEY}$`), 'DoesNotExist'],
  [new RegExp(String.raw`^${KEY}\s*==?\s*(?<values>[\w.-]*)$`), 'In'],
  [new RegExp(String.raw`^${KEY}\s*!=\s*(?<values>[\w.-]*)$`), 'NotIn'],
  [new RegExp(String.raw`^${KEY}\s+in\s*\(${VALUES}\)$`), 'In'],
  [new RegExp(String.raw`^${KEY}\s+notin\s*\(${VALUES}\)$`), 'NotIn'],
];

/** A label selector as kubectl takes it. */
export function selectorFlag(text: string): (object: KubeObject) => boolean {
  const requirements = text.trim() === '' ? [] : text.split(/,(?![^(]*\))/);
  const matchExpressions = requirements.map((requirement) => {
    for (const [pattern, operator] of REQUIREMENTS) {
      const { key, values } = pattern.exec(requirement.trim())?.groups ?? {};
      if (key) return { key, operator, values: values?.split(',').map((value) => value.trim()) ?? [] };
    }
    throw new InputError(`--selector takes labels such as "pool=a,!patched" or "zone in (a,b)", not "${requirement}"`);
  });
  return ({ metadata }) => selects({ matchLabels: {}, matchExpressions }, metadata.labels);
}
