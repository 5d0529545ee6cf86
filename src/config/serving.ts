import * as z from 'zod';
import { duration } from './duration.ts';
import { section } from './section.ts';

const name = z.string().min(1);

/** How much the webhook takes on, how it presents itself and whom it listens to. */
export const servingSettings = {
  limits: section({
    reviews: z
      .int()
      .positive()
      .default(256)
      .describe('Reviews in flight. Beyond it, a pod goes with a warning and a control-plane removal gets 429.'),
    holds: z
      .int()
      .nonnegative()
      .default(64)
      .describe('Pod removals whose answer is being held. Beyond it, the answer comes within a second.'),
  }),
  certificate: section({
    lifetime: duration('365d')
      .refine((ms) => ms >= 30_000, 'expected at least 30s')
      .describe('How long a certificate that the guard makes is valid. At least 30s.'),
  }),
  selfTest: section({
    interval: duration('30s')
      .refine((ms) => ms >= 1000, 'expected at least 1s')
      .describe('How often each replica checks that it is being called. At least 1s.'),
  }),
  callers: section({
    // Names are required: a cluster's CA also signs every kubelet's certificate.
    clientCertificate: z
      .strictObject({ caFile: name, names: z.array(name).min(1) })
      .optional()
      .describe('Accept callers with a certificate from `caFile`, for one of these common `names`.'),
    token: z
      .strictObject({ issuer: name.optional(), audience: name, subjects: z.array(name).min(1) })
      .optional()
      .describe(
        "Accept ServiceAccount tokens for this `audience` and these `subjects`. The `issuer` defaults to the cluster's.",
      ),
  }),
};
