import * as z from 'zod';
import type { SettingsOf } from '../../config/config.ts';
import { duration } from '../../config/duration.ts';
import { section } from '../../config/section.ts';

const requirement = z.strictObject({
  key: z.string(),
  operator: z.enum(['In', 'NotIn', 'Exists', 'DoesNotExist']),
  values: z.array(z.string()).default([]),
});

const selector = z.strictObject({
  matchLabels: z.record(z.string(), z.string()).default({}),
  matchExpressions: z.array(requirement).default([]),
});

export const podSettings = {
  pods: section({
    settle: duration('1s'),
    maxWait: duration('90s'),
    putBackAfter: duration('2m'),
    lastBackend: z.enum(['allow', 'refuse']).default('allow'),
    protect: section({
      selector: selector.optional(),
      ingresses: z.boolean().default(false),
      httpRoutes: z.boolean().default(false),
    }),
  }),
};

declare module '../../config/config.ts' {
  interface Settings extends SettingsOf<typeof podSettings> {}
}
