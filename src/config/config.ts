import * as z from 'zod';
import { apiAddressSettings } from '../features/api-address/settings.ts';
import { controlPlaneSettings } from '../topology/settings.ts';
import { duration } from './duration.ts';
import { section } from './section.ts';
import { servingSettings } from './serving.ts';

export const RULE_IDS = [
  'endpoint-withdrawal',
  'last-backend',
  'etcd-quorum',
  'etcd-membership',
  'etcd-divergence',
  'apiserver-rotation',
  'control-plane-budget',
  'rollout-preflight',
  'api-address',
  'protected-object',
  'apiservice-availability',
] as const;
export type RuleId = (typeof RULE_IDS)[number];

/** From weakest to strongest. */
export const MODES = ['off', 'audit', 'warn', 'enforce'] as const;
export type Mode = (typeof MODES)[number];

const ruleMode = z.enum(MODES).optional();
const ruleModes = Object.fromEntries(RULE_IDS.map((id) => [id, ruleMode])) as Record<RuleId, typeof ruleMode>;

export const configSchema = section({
  mode: z.enum(MODES).exclude(['off']).default('enforce'),
  rules: section(ruleModes),
  pods: section({
    settle: duration('1s'),
    maxWait: duration('90s'),
    putBackAfter: duration('2m'),
  }),
  limits: section({
    reviews: z.int().positive().default(256),
    holds: z.int().nonnegative().default(64),
  }),
  ...controlPlaneSettings,
  ...apiAddressSettings,
  ...servingSettings,
});

/** Durations are in milliseconds. */
export type Config = z.output<typeof configSchema>;

/** What a rule may know of the configuration: everything but the modes. */
export type Settings = Omit<Config, 'mode' | 'rules'>;
