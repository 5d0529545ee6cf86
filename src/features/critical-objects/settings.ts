import * as z from 'zod';
import { sectionReader } from '../../config/config.ts';
import { MACHINE_KINDS, resourceOf } from '../../kube/kinds.ts';

/** Other rules decide about these, or the guard must never stand in their way. */
const NEVER_LISTED = /^(pods|nodes|namespaces|apiservices|leases)(\.|$)/;
const MACHINES = MACHINE_KINDS.map(resourceOf);

const listed = z.strictObject({
  resource: z
    .string()
    .regex(/^[a-z0-9-]+(\.[a-z0-9-]+)*$/, 'expected a plural with its group, such as secrets or deployments.apps')
    .refine(
      (resource) => !NEVER_LISTED.test(resource) && !MACHINES.includes(resource),
      'this resource cannot be put on the list',
    ),
  namespace: z.string().default(''),
  name: z.string().min(1),
});

export const criticalObjectSettings = {
  protectedObjects: z
    .preprocess((value) => value ?? [], z.array(listed))
    .prefault([])
    .describe(
      'More objects that may not be deleted, each a `resource` such as `storageclasses.storage.k8s.io`, a `namespace` and a `name`. Not pods, Nodes, Machines, namespaces, APIServices or Leases.',
    ),
};

export const protectedObjectsIn = sectionReader(criticalObjectSettings, 'protectedObjects');
