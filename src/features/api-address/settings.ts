import * as z from 'zod';
import { duration } from '../../config/duration.ts';
import { section } from '../../config/section.ts';

/** Other rules decide about these, or the guard must never stand in their way. */
const NEVER_LISTED =
  /^(pods|nodes|namespaces|apiservices|leases)(\.|$)|^machines\.(cluster\.x-k8s|machine\.openshift)\.io$/;

const protectedObject = z.strictObject({
  resource: z
    .string()
    .regex(/^[a-z0-9-]+(\.[a-z0-9-]+)*$/, 'expected a plural with its group, such as secrets or deployments.apps')
    .refine((resource) => !NEVER_LISTED.test(resource), 'this resource cannot be put on the list'),
  namespace: z.string().default(''),
  name: z.string().min(1),
});

export const apiAddressSettings = {
  apiAddress: section({
    server: z.url({ protocol: /^https$/, error: 'expected an https URL' }).optional(),
    repair: z.boolean().default(true),
    failingFor: duration('60s'),
    restartTimeout: duration('60s'),
  }),
  protectedObjects: z.preprocess((value) => value ?? [], z.array(protectedObject)).prefault([]),
};
