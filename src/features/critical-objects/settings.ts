import * as z from 'zod';
import type { SettingsOf } from '../../config/config.ts';

/** Other rules decide about these, or the guard must never stand in their way. */
const NEVER_LISTED =
  /^(pods|nodes|namespaces|apiservices|leases)(\.|$)|^machines\.(cluster\.x-k8s|machine\.openshift)\.io$/;

const listed = z.strictObject({
  resource: z
    .string()
    .regex(/^[a-z0-9-]+(\.[a-z0-9-]+)*$/, 'expected a plural with its group, such as secrets or deployments.apps')
    .refine((resource) => !NEVER_LISTED.test(resource), 'this resource cannot be put on the list'),
  namespace: z.string().default(''),
  name: z.string().min(1),
});

export const criticalObjectSettings = {
  protectedObjects: z.preprocess((value) => value ?? [], z.array(listed)).prefault([]),
};

declare module '../../config/config.ts' {
  interface Settings extends SettingsOf<typeof criticalObjectSettings> {}
}
