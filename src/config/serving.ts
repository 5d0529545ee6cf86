import * as z from 'zod';
import { duration } from './duration.ts';
import { section } from './section.ts';

const name = z.string().min(1);

/** How much the webhook takes on, how it presents itself and whom it listens to. */
export const servingSettings = {
  limits: section({
    reviews: z.int().positive().default(256),
    holds: z.int().nonnegative().default(64),
  }),
  certificate: section({
    lifetime: duration('365d').refine((ms) => ms >= 30_000, 'expected at least 30s'),
  }),
  selfTest: section({
    interval: duration('30s').refine((ms) => ms >= 1000, 'expected at least 1s'),
  }),
  callers: section({
    // Names are required: a cluster's CA also signs every kubelet's certificate.
    clientCertificate: z.strictObject({ caFile: name, names: z.array(name).min(1) }).optional(),
    token: z.strictObject({ issuer: name.optional(), audience: name, subjects: z.array(name).min(1) }).optional(),
  }),
};
