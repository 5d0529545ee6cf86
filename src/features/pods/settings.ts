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
    settle: duration('1s').describe("The least time between a pod's leaving its endpoints and its removal."),
    maxWait: duration('90s').describe(
      'After this the pod goes anyway. The cluster autoscaler gives up after 2 minutes.',
    ),
    putBackAfter: duration('2m').describe("The longest that a hold outlives the last request for the pod's removal."),
    lastBackend: z
      .enum(['allow', 'refuse'])
      .default('allow')
      .describe('`refuse` keeps a last backend until it has a replacement, even past `maxWait`.'),
    protect: section({
      selector: selector
        .optional()
        .describe('Protect the Services that match these `matchLabels` and `matchExpressions`.'),
      ingresses: z.boolean().default(false).describe('Protect the Services behind an Ingress.'),
      httpRoutes: z.boolean().default(false).describe('Protect the Services behind an HTTPRoute.'),
    }),
  }),
};

declare module '../../config/config.ts' {
  interface Settings extends SettingsOf<typeof podSettings> {}
}
