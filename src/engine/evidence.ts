import * as z from 'zod';
import { addressEvidence } from '../features/api-address/evidence.ts';
import { controlPlaneEvidence } from '../topology/evidence.ts';
import { guardEvidence } from './installation/evidence.ts';

/** What probes found, as opposed to what objects say. A dump holds it as `z.encode` writes it. */
export const evidenceSchema = z.object({
  controlPlane: controlPlaneEvidence.optional(),
  addresses: addressEvidence.optional(),
  guard: guardEvidence.optional(),
});
export type Evidence = z.output<typeof evidenceSchema>;
