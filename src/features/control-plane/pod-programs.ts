import { stopSignal, untilStopped } from '../../base/signals.ts';

/** What the pods that the product makes run, by their first argument. Each loads only what it needs, to stay small. */
export const POD_PROGRAMS = new Map<string, (args: string[]) => Promise<void>>([
  ['guard-pod', runGuardPod],
  ['install-helper', async (args) => (await import('./retirement/programs.ts')).runInstaller(args)],
  ['try-helper', async (args) => (await import('./retirement/programs.ts')).runTrial(args)],
  ['keep-retired', async (args) => (await import('./retirement/programs.ts')).runHelper(args)],
]);

async function runGuardPod([apiServer]: string[]): Promise<void> {
  if (apiServer === undefined) return untilStopped(stopSignal());
  const { relayReadiness } = await import('./guard-pods/readiness.ts');
  return relayReadiness(apiServer, stopSignal());
}
