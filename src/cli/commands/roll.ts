import { InputError } from '../../base/errors.ts';
import type { OpenFlags } from '../../engine/cluster/cluster.ts';
import { type LiveCluster, openLive } from '../../engine/cluster/live.ts';
import type { Features } from '../../engine/features.ts';
import {
  abandonRoll,
  type Command,
  inPlaceProcedure,
  parseUrl,
  type Procedure,
  rebootProcedure,
  type Receipt,
  Roll,
  type RollOptions,
  type RollOutcome,
} from '../../features/maintenance/index.ts';
import { countFlag, durationFlag, selectorFlag } from '../flags.ts';
import { note, type OutputFlags, print, printJson } from '../output.ts';
import { runCommand } from '../roll/command.ts';
import { printOutcome, refused, rollOptions } from '../roll/report.ts';
import { planText } from '../text/plan.ts';
import { receiptText } from '../text/receipt.ts';
import { Screen } from '../text/screen.ts';
import { watched } from '../watch/watched.ts';

interface Flags extends OpenFlags, OutputFlags {
  selector?: string;
  maxParallel: string;
  rebootWait: string;
  timeout: string;
  image?: string;
  inPlace?: boolean;
  dryRun?: boolean;
  abandon?: boolean;
  probe: boolean;
  url?: string[];
  report?: string[];
}

export interface RollResult extends RollOutcome {
  receipt?: Receipt;
}

export async function run(words: string[], flags: Flags, features: Features): Promise<number> {
  if (flags.abandon && words.length > 0) throw new InputError('--abandon takes no command');
  if (words.length === 0 && !flags.abandon && !flags.dryRun) {
    throw new InputError('no command given. Put it after "--", as in: interlock roll -- ./patch-and-reboot');
  }
  const options = rollOptions(flags);
  const procedureFor = procedureBy(flags, commandOf(words, flags, options));
  const urls = (flags.url ?? []).map(parseUrl);
  const cluster = await openLive(flags, features, note);
  try {
    if (flags.abandon) return show(await abandonRoll(cluster, options).catch(refused), flags);
    const procedure = procedureFor(cluster);
    const roll = new Roll(cluster, procedure, options);
    if (flags.dryRun)
      return await dryRun(roll, procedure, flags).catch((error: unknown) => show(refused(error), flags));

    const watch = {
      urls,
      reports: flags.report ?? [],
      probe: flags.probe ? 'if-possible' : 'off',
      image: flags.image,
    } as const;
    const rollWatched = async (begin: () => Promise<RollOutcome>): Promise<RollResult> => {
      let outcome: RollOutcome = { done: false, message: '', nodes: [] };
      const receipt = await watched(cluster, watch, async () => {
        outcome = await begin();
        return { program: 'interlock roll', exitCode: Number(!outcome.done) };
      });
      return { ...outcome, receipt };
    };
    return show(await roll.run(rollWatched).catch(refused), flags);
  } finally {
    cluster.close();
  }
}

function commandOf(words: readonly string[], { output }: Flags, options: RollOptions): Command {
  return (node, signal) => {
    options.onStep(`running ${words[0]}`, node);
    return runCommand([...words, node], output === 'json' ? 2 : 1, signal);
  };
}

function procedureBy(flags: Flags, command: Command): (cluster: LiveCluster) => Procedure {
  const options = {
    command,
    image: flags.image,
    isWanted: selectorFlag(flags.selector ?? ''),
    maxParallel: countFlag('--max-parallel', flags.maxParallel),
    rebootWaitMs: durationFlag('--reboot-wait', flags.rebootWait),
  };
  return (cluster) => (flags.inPlace ? inPlaceProcedure : rebootProcedure)(cluster, options);
}

async function dryRun(roll: Roll, { steps }: Procedure, { output }: Flags): Promise<number> {
  const plan = await roll.forecast();
  const numbered = (title: string, all: string[]): string[] =>
    all.length === 0 ? [] : ['', title, ...all.map((step, index) => `  ${index + 1}. ${step}`)];
  const stepsText = [
    ...numbered('For each control-plane host:', steps.host),
    ...numbered('For each worker:', steps.worker),
  ];
  if (output === 'json') printJson({ ...plan, steps });
  else print([...planText(new Screen(), plan), ...stepsText]);
  return Number(plan.blocked.length > 0);
}

/** The roll's own outcome is the last word. */
function show(output: RollResult, flags: Flags): number {
  if (flags.output === 'json') {
    printJson(output);
  } else {
    if (output.receipt) print(['', ...receiptText(new Screen(), output.receipt), '']);
    printOutcome(output);
  }
  return Number(!output.done);
}
