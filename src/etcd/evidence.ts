// What etcd's members say, as a dump holds it.
import * as z from 'zod';

/** etcd's ids take all 64 bits, so JSON holds them as decimal strings. */
export const id = z.codec(z.string().regex(/^\d+$/), z.bigint(), {
  decode: (digits) => BigInt(digits),
  encode: String,
});

export const listedMember = z.object({
  id,
  /** Empty until the member has started. */
  name: z.string(),
  peerUrls: z.array(z.string()),
  clientUrls: z.array(z.string()),
  learner: z.boolean(),
});
export type ListedMember = z.output<typeof listedMember>;

const memberStatus = z.object({
  endpoint: z.string(),
  memberId: id,
  clusterId: id,
  version: z.string(),
  /** 0 while the member knows of none. etcdctl's text may not show whom it follows. */
  leader: id.optional(),
  /** 0 in etcdctl's text. */
  revision: z.number(),
  /** etcd 3.3 reports none. */
  appliedIndex: z.number().optional(),
  learner: z.boolean(),
  errors: z.array(z.string()),
  /** In bytes. etcd reports its quota from 3.6. */
  dbSize: z.number().optional(),
  dbSizeInUse: z.number().optional(),
  dbSizeQuota: z.number().optional(),
});
export type MemberStatus = z.output<typeof memberStatus>;

const memberHealth = z.object({ endpoint: z.string(), healthy: z.boolean(), error: z.string().optional() });
export type MemberHealth = z.output<typeof memberHealth>;

export const memberHash = z.object({
  endpoint: z.string(),
  memberId: id,
  /** The revision that was hashed. */
  revision: z.number(),
  compactRevision: z.number(),
  hash: z.number(),
});
export type MemberHash = z.output<typeof memberHash>;

/** etcdctl's text leaves out the compaction, and before 3.6 the revision, so a difference proves nothing. */
const bareHash = z.object({ endpoint: z.string(), hash: z.number(), revision: z.number().optional() });

export const alarm = z.object({ memberId: id, alarm: z.string() });
export type Alarm = z.output<typeof alarm>;

/** A list that is absent was not asked for. `topology/answers.ts` says what a member's absence from one means. */
export const etcdEvidence = z.object({
  /** When the guard's own probe ended. etcdctl's output has no time. */
  at: z.number().optional(),
  members: z.array(listedMember).optional(),
  /** The saved member lists that share no member with `members`: each is of another cluster. */
  otherClusters: z.array(z.array(listedMember)).optional(),
  statuses: z.array(memberStatus).optional(),
  health: z.array(memberHealth).optional(),
  hashes: z.array(memberHash).optional(),
  bareHashes: z.array(bareHash).optional(),
  alarms: z.array(alarm).optional(),
  /** The endpoints that etcdctl says did not answer. */
  silent: z.array(z.string()).optional(),
  /** The endpoints where etcdctl failed over TLS or its credentials, which says nothing about their members. */
  rejected: z.array(z.string()).optional(),
  /** The file shows that etcdctl asked every member. */
  askedAll: z.boolean().optional(),
});
export type EtcdEvidence = z.output<typeof etcdEvidence>;

/** What etcd said, or why it said nothing although the guard has access to it. */
export interface EtcdAnswers {
  etcd?: EtcdEvidence;
  etcdFailure?: string;
}
