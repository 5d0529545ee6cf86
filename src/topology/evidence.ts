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

/** A list that is absent was not asked for. `answers.ts` says what a member's absence from one means. */
const etcdEvidence = z.object({
  /** When the guard's own probe ended. etcdctl's output has no time. */
  at: z.number().optional(),
  members: z.array(listedMember).optional(),
  statuses: z.array(memberStatus).optional(),
  health: z.array(memberHealth).optional(),
  hashes: z.array(memberHash).optional(),
  bareHashes: z.array(bareHash).optional(),
  alarms: z.array(alarm).optional(),
  /** The endpoints that etcdctl says did not answer. */
  silent: z.array(z.string()).optional(),
  /** The file shows that etcdctl asked every member. */
  askedAll: z.boolean().optional(),
});
export type EtcdEvidence = z.output<typeof etcdEvidence>;

const apiServerProbe = z.object({
  url: z.string(),
  /** Unset if the server cannot be reached from here, which says nothing about its clients. */
  ready: z.boolean().optional(),
  cause: z.string().optional(),
  /** The checks of `/readyz` that failed. */
  failing: z.array(z.string()).optional(),
  /** It served no read in time, and the way from here is not to blame. */
  silent: z.boolean().optional(),
  /** The version that it returned of an object, which no server's answer changed on a second reading. */
  answer: z.object({ object: z.string(), resourceVersion: z.string() }).optional(),
});
export type ApiServerProbe = z.output<typeof apiServerProbe>;

export const controlPlaneEvidence = z.object({
  etcd: etcdEvidence.optional(),
  /** The guard has access to etcd, yet cannot tell its members' health: why. */
  etcdFailure: z.string().optional(),
  /** etcdctl could not be run in any etcd pod: why. The members are then inferred. */
  execFailure: z.string().optional(),
  /** The cluster's objects could not be read for this question: why. */
  readFailure: z.string().optional(),
  /** It is a workload cluster, and RBAC withholds its kubeconfig Secret. */
  secretWithheld: z.boolean().optional(),
  apiServers: z.array(apiServerProbe).optional(),
});
export type ControlPlaneEvidence = z.output<typeof controlPlaneEvidence>;

declare module '../kube/view.ts' {
  interface Evidence {
    controlPlane?: ControlPlaneEvidence;
  }
}
