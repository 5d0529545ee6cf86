import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { parseDuration } from '../../base/duration.ts';
import { causeOf, InputError } from '../../base/errors.ts';
import { within } from '../../base/waiting.ts';
import { type MemberState, retireApiServer } from '../../features/control-plane/retirement/helper.ts';
import { EtcdConnection, type EtcdTls } from '../../topology/etcd/connection.ts';

/** What the helper pod runs on a host that is leaving. */
export async function run(args: string[]): Promise<number> {
  const { root, member, restoreAfterMs } = optionsIn(args);
  const [ca, cert, key] = await Promise.all(
    ['ca.crt', 'healthcheck-client.crt', 'healthcheck-client.key'].map((file) =>
      readFile(join(root, 'pki/etcd', file)),
    ),
  );
  const stopping = new AbortController();
  for (const name of ['SIGTERM', 'SIGINT']) process.once(name, () => stopping.abort());
  const askMember = (): Promise<MemberState> => stateOf(member, { ca, cert, key });
  const say = (line: string): void => void process.stdout.write(`${line}\n`);
  await retireApiServer({ root, restoreAfterMs, askMember, now: Date.now, say }, stopping.signal);
  return 0;
}

function optionsIn(args: string[]): { root: string; member: string; restoreAfterMs: number } {
  const text = { type: 'string' } as const;
  try {
    const { values } = parseArgs({ args, options: { root: text, member: text, 'restore-after': text } });
    const restoreAfterMs = parseDuration(values['restore-after'] ?? '');
    if (values.root && values.member && restoreAfterMs)
      return { root: values.root, member: values.member, restoreAfterMs };
  } catch (error) {
    throw new InputError(`retire-apiserver: ${causeOf(error)}`);
  }
  throw new InputError('retire-apiserver needs --root DIR, --member URL and --restore-after DURATION');
}

async function stateOf(member: string, tls: EtcdTls): Promise<MemberState> {
  const connection = new EtcdConnection(member, tls);
  try {
    const { leader, memberId } = await within(3000, undefined, (signal) => connection.status(signal));
    return leader === memberId ? 'leader' : 'follower';
  } catch {
    return 'silent';
  } finally {
    connection.close();
  }
}
