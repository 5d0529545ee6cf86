import * as z from 'zod';

export const modesByRule = z.record(z.string(), z.string());
export const namespaces = z.array(z.string());

/** How the guard itself is doing. It holds nothing of a webhook's address, which contains the secret path. */
export const guardEvidence = z.object({
  namespace: z.string(),
  validate: z.enum(['missing', 'empty', 'filled']),
  mutate: z.enum(['missing', 'empty', 'filled']),
  /** What the leader publishes. Unset if its Lease was not read. */
  leader: z
    .object({
      alive: z.boolean(),
      selfTest: z.enum(['passed', 'failed']).optional(),
      certificateExpires: z.string().optional(),
      modes: modesByRule.optional(),
      /** The namespaces that have Clusters, and whose Secrets it may not read. */
      unreadableSecrets: namespaces.optional(),
    })
    .optional(),
});
export type GuardEvidence = z.output<typeof guardEvidence>;

declare module '../../kube/view.ts' {
  interface Evidence {
    guard?: GuardEvidence;
  }
}

export function registrationState(configuration: { webhooks?: unknown[] } | undefined): GuardEvidence['validate'] {
  if (!configuration) return 'missing';
  return configuration.webhooks?.length ? 'filled' : 'empty';
}
