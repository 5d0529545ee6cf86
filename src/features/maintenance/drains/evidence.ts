import * as z from 'zod';

/** It is there if the budgets, and the pods that could stop a drain, were asked for. */
export const drainEvidence = z.object({ failure: z.string().optional() });

declare module '../../../kube/view.ts' {
  interface Evidence {
    drains?: z.output<typeof drainEvidence>;
  }
}

export const GRANT = 'Let this user list pods and poddisruptionbudgets in every namespace, and try again.';
