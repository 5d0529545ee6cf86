// What is known of etcd's members. `members.ts` works it out.
import type { Alarm, MemberHash, MemberStatus } from '../etcd/evidence.ts';
import type { MemberRecord } from './member-record.ts';

/** An etcd member, with all that is known of it. */
export interface Member {
  /** Unknown for a member that was inferred. */
  id?: bigint;
  /** Empty until it has started. */
  name: string;
  clientUrls: string[];
  /** Unknown for a member that was inferred. */
  peerUrls?: string[];
  /** The hosts in its peer and client URLs. */
  addresses: string[];
  learner: boolean;
  leader: boolean;
  /** Why it casts no vote now, such as `does not answer`. */
  down?: string;
  /** Why nothing recent shows whether it votes, such as `its kubelet has stopped reporting`. */
  unknown?: string;
  /** Nothing shows it now, but the guard has seen it vote. */
  remembered?: true;
  /** It answered on loopback, and no list says whose it is. It may be one of the others, so it is no voter. */
  unplaced?: true;
  alarms: string[];
  version?: string;
  status?: MemberStatus;
  hash?: MemberHash;
}

/** Where members' health comes from: etcd itself, its pods' readiness, its Nodes' where it has no pods, or nowhere. */
export type HealthSource = 'etcd' | 'pods' | 'nodes' | 'none';

export interface Membership {
  members: Member[];
  source: HealthSource;
  /** etcd gave the member list, so a host that is not on it has no member. */
  listed: boolean;
  /** The guard's record, if the members come from that. It may be a round behind. */
  record?: MemberRecord;
  alarms: Alarm[];
}
