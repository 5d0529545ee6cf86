import * as z from 'zod';
import { sectionReader } from '../../config/config.ts';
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
    sleep: duration('5s').describe('The preStop sleep of new protected pods. `0s` adds none.'),
    settle: duration('1s').describe(
      "The least time between a pod's leaving its endpoints and its stopping. It lengthens an opted-in Service's sleep.",
    ),
    maxWait: duration('90s').describe(
      "This long after its caller's first eviction, the pod goes anyway. The cluster autoscaler gives up after 2 minutes.",
    ),
    putBackAfter: duration('45s').describe(
      "The longest that a hold outlives the last request for the pod's eviction, which may be forged.",
    ),
    lastBackend: z
      .enum(['allow', 'refuse'])
      .default('allow')
      .describe("`refuse` keeps a last backend past `maxWait`, and from a person's unforced delete."),
    protect: section({
      selector: selector
        .optional()
        .describe('Protect the Services that match these `matchLabels` and `matchExpressions`.'),
      ingresses: z.boolean().default(false).describe('Protect the Services behind an Ingress.'),
      httpRoutes: z.boolean().default(false).describe('Protect the Services behind an HTTPRoute.'),
    }),
  }),
};

export const podSettingsIn = sectionReader(podSettings, 'pods');
