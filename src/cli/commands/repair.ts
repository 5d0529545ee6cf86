import { isNodeLocal, normalUrl, unusable } from '../../base/address.ts';
import { InputError } from '../../base/errors.ts';
import { count, printable } from '../../base/text.ts';
import type { OpenFlags } from '../../engine/cluster/cluster.ts';
import { connectAsInstalled } from '../../engine/cluster/live.ts';
import type { Features } from '../../engine/features.ts';
import { proposeRepairs, type RepairEntry, type RepairResult } from '../../features/api-address/index.ts';
import { note, type OutputFlags, print, printJson } from '../output.ts';

interface Flags extends OpenFlags, OutputFlags {
  yes?: boolean;
  cluster?: string;
  to?: string;
}

/** Exits 1 if something that needs a repair cannot get one, a repair fails, or something could not be checked. */
export async function run(_: string[], flags: Flags, features: Features): Promise<number> {
  const to = flags.to === undefined ? undefined : normalUrl(flags.to, 6443);
  if (flags.to !== undefined && (to === undefined || unusable(to) || isNodeLocal(to))) {
    throw new InputError(
      '--to: expected an https URL that every node can reach, such as https://api.example.test:6443',
    );
  }
  const connection = await connectAsInstalled(flags, features, note);
  const say = (lines: string[]): void => print(flags.output === 'json' ? [] : lines.map(printable));
  try {
    const proposal = await proposeRepairs(connection, { cluster: flags.cluster, to });
    const { wanted, repairs, refused, gaps } = proposal;
    for (const { what, cause } of gaps) note(`could not check ${what}: ${cause}`);
    say(repairs.flatMap(diffOf));
    say(refused.map(({ object, reason }) => `${object} is left alone: ${reason}.`));

    if (flags.yes) await proposal.apply(say);
    else if (repairs.length > 0) say([`Nothing was changed. To make ${count(repairs.length, 'repair')}, add --yes.`]);
    if (repairs.length + refused.length === 0) {
      say([gaps.length === 0 ? 'Nothing to repair.' : 'Not everything could be checked. The rest needs no repair.']);
    }
    if (flags.output === 'json')
      printJson({ wanted, applied: flags.yes === true, repairs, refused, gaps } satisfies RepairResult);
    const hasFailed = repairs.some(({ outcome = 'done' }) => outcome !== 'done');
    return refused.length > 0 || gaps.length > 0 || hasFailed ? 1 : 0;
  } finally {
    connection.close();
  }
}

function diffOf({ object, cause, changes, restarts }: RepairEntry): string[] {
  return [
    `# ${object}: ${cause}.`,
    ...(changes.length > 0 ? [`--- ${object}`, `+++ ${object}`] : []),
    ...changes.flatMap(({ where, key, before, after }) => [
      `@@ ${where} @@`,
      ...(before === undefined ? [] : [`-${key}: ${before}`]),
      `+${key}: ${after}`,
    ]),
    ...(restarts ? [`# The pods of ${restarts} are restarted, one first as a canary.`] : []),
    '',
  ];
}
