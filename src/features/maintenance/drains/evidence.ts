import * as z from 'zod';
import { evidencePart } from '../../../kube/view.ts';

/** It is there if the budgets, and the pods that could stop a drain, were asked for. */
export const drainEvidence = z.object({ failure: z.string().optional() });

export const DRAINS = evidencePart<z.output<typeof drainEvidence>>('drains');

export const GRANT = 'Let this user list pods and poddisruptionbudgets in every namespace, and try again.';
