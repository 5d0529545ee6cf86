// What the guard last knew of its own cluster's etcd. A review cannot wait for `exec`, and a voter's pod goes with its
// Node, so the elected replica keeps this in a ConfigMap.
import * as z from 'zod';
import { alarm, id, listedMember } from '../etcd/evidence.ts';
import { GUARD_NAME } from '../kube/marks.ts';
import type { Query } from '../kube/query.ts';
import type { ClusterView, Derivation } from '../kube/view.ts';
import { hasGuard, homeIn } from './home.ts';

export const MEMBER_RECORD = { name: `${GUARD_NAME}-etcd`, key: 'members.json' };

/** etcd's own answer. */
const listed = z.object({
  version: z.literal(1),
  source: z.literal('etcd'),
  members: z.array(listedMember),
  /** The hosts that showed an etcd pod and were not on the list. Any other that does has joined since. */
  unlisted: z.array(z.string()),
  alarms: z.array(alarm),
  conflicts: z.array(z.object({ between: z.tuple([id, id]), proof: z.string() })),
});

const seenVoter = z.object({
  name: z.string(),
  clientUrls: z.array(z.string()),
  /** Whatever removes its host also removes the member. */
  goesWithHost: z.boolean().optional(),
});
export type SeenVoter = z.output<typeof seenVoter>;

/** Where etcd cannot be asked: every voter that was once seen, and is not known to have gone. */
const seen = z.object({ version: z.literal(1), source: z.literal('seen'), voters: z.array(seenVoter) });

const memberRecord = z.discriminatedUnion('source', [listed, seen]);
export type MemberRecord = z.output<typeof memberRecord>;

export function memberRecordQueries(view: ClusterView): Query[] {
  return hasGuard(view) ? [{ kind: 'ConfigMap', namespace: homeIn(view), name: MEMBER_RECORD.name }] : [];
}

export function memberRecordIn(view: ClusterView): MemberRecord | undefined {
  return view.derive(RECORD);
}

export function encodeMemberRecord(record: MemberRecord): string {
  return JSON.stringify(memberRecord.encode(record));
}

const RECORD: Derivation<MemberRecord | undefined> = {
  kinds: ['ConfigMap', 'ValidatingWebhookConfiguration'],
  compute(view) {
    const stored = view.get('ConfigMap', homeIn(view), MEMBER_RECORD.name)?.data[MEMBER_RECORD.key];
    try {
      return memberRecord.parse(JSON.parse(stored ?? ''));
    } catch {
      return undefined;
    }
  },
};
