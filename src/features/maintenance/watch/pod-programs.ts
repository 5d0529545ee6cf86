export const PROBE_PROGRAM = 'probe-services';

/** What the pods of `watch --probe` run, by their first argument. It is loaded only there. */
export const PROBE_PROGRAMS = new Map<string, (args: string[]) => Promise<void>>([
  [PROBE_PROGRAM, async (args) => (await import('./in-cluster/program.ts')).runProbe(args)],
]);
