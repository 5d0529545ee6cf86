// Usage: tsx lab/run.ts COMMAND [ARGUMENT...]
import { metricsServer } from './metrics-server.ts';
import { helm, LabUnavailable } from './programs.ts';
import { runInSandbox } from './sandbox.ts';

/** Only some tests need these, and they say so themselves if one is missing. */
function fetchOptionalPrograms(): void {
  for (const fetch of process.env.LAB_TESTS === 'all' ? [helm, metricsServer] : [helm]) {
    try {
      fetch();
    } catch (error) {
      if (!(error instanceof LabUnavailable)) throw error;
    }
  }
}

async function main(command: string[]): Promise<number> {
  if (command.length === 0) {
    console.error('Usage: tsx lab/run.ts COMMAND [ARGUMENT...]');
    return 2;
  }
  try {
    if (process.platform === 'linux') fetchOptionalPrograms();
    return await runInSandbox(command);
  } catch (error) {
    if (!(error instanceof LabUnavailable)) {
      console.error(error instanceof Error ? error.message : error);
      return 2;
    }
    const required = process.env.CI === 'true';
    const outcome = required ? 'FAILED, because CI=true' : 'SKIPPED';
    const rule = '!'.repeat(80);
    console.error(`\n${rule}\nNO LAB CAN START HERE. ${outcome}: ${command.join(' ')}\n${error.message}\n${rule}\n`);
    return required ? 1 : 0;
  }
}

process.exitCode = await main(process.argv.slice(2));
