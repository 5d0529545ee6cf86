// Asks etcd as an administrator would, by running etcdctl in an etcd pod. It needs no certificate, and is slow just
// when a host is dead.
import { groupBy } from '../../../base/collections.ts';
import { causeOf } from '../../../base/errors.ts';
import { sleep, within } from '../../../base/waiting.ts';
import { confirmedStatuses, READINGS } from '../../../etcd/confirmation.ts';
import { differInHash, suggestMissingWrites } from '../../../etcd/divergence.ts';
import { endpointOf } from '../../../etcd/endpoints.ts';
import type { ListedMember, MemberHash, MemberStatus } from '../../../etcd/evidence.ts';
import { Hasher } from '../../../etcd/hasher.ts';
import type { PodEtcdctl } from '../../../etcd/pod-etcdctl.ts';
import { quorumOf } from '../../../etcd/quorum.ts';
import type { ControlPlaneEvidence } from '../../../topology/evidence.ts';
import type { ControlPlane } from '../../../topology/host.ts';
import type { Sources } from '../../../topology/sources.ts';
import { etcdSettingsIn } from '../settings.ts';
import { etcdctlsOf } from './etcdctls.ts';
import { knownEndpoints } from './known-endpoints.ts';

interface Reading {
  etcdctl: PodEtcdctl;
  members: ListedMember[];
  statuses: MemberStatus[];
}

/** A dead host's kubelet never answers, so the next pod is tried after this long, beside it. */
const NEXT_POD_AFTER_MS = 2500;
/** Each hash costs an `exec`, and the API servers compact, which stores a new one, only this often. */
const HASH_EVERY_MS = 5 * 60_000;

export class ExecProber {
  readonly #hasher: Hasher;
  #hashed: { hashes: MemberHash[]; due: number } | undefined;

  constructor(private readonly sources: Sources) {
    this.#hasher = new Hasher(sources.now);
  }

  /** Never rejects. Empty if the control plane has no etcd pod. */
  async probe(
    plane: ControlPlane,
    { execMs, hashMs }: { execMs: number; hashMs: number },
    closing: AbortSignal,
  ): Promise<Pick<ControlPlaneEvidence, 'etcd' | 'execFailure'>> {
    const inPods = etcdctlsOf(plane, this.sources.client, etcdSettingsIn(this.sources.config()).timeout);
    if (inPods.length === 0) return {};
    const endpoints = knownEndpoints(plane);
    try {
      let reading = await within(execMs, closing, (signal) => firstReading(inPods, endpoints, signal));
      if (hashMs > 0 && this.#isHashingDue()) {
        await within(hashMs, closing, (signal) => this.#hash(reading, signal));
        // The members' health must be fresh.
        reading = await within(execMs, closing, (signal) => read(reading.etcdctl, endpoints, signal));
      }
      const statuses = await within(execMs, closing, (signal) => confirmed(reading, signal));
      const hashes = this.#hashed?.hashes.filter(({ memberId }) => statuses.some((one) => one.memberId === memberId));
      return { etcd: { at: this.sources.now(), members: reading.members, statuses, hashes } };
    } catch (error) {
      return { execFailure: causeOf(error) };
    }
  }

  /** Hashes that differ are the Hasher's to pace, so that a repair is noticed. */
  #isHashingDue(): boolean {
    return !this.#hashed || this.sources.now() >= this.#hashed.due || differInHash(this.#hashed.hashes);
  }

  async #hash({ etcdctl, members, statuses }: Reading, signal: AbortSignal): Promise<void> {
    const voters = statuses.filter(({ memberId }) => members.some(({ id, learner }) => id === memberId && !learner));
    const hashable = voters.map((status) => etcdctl.hashable(status));
    this.#hashed = {
      hashes: await this.#hasher.hashesOf('', hashable, signal),
      due: this.sources.now() + HASH_EVERY_MS,
    };
  }
}

/** The reading of whichever pod gives one first. */
async function firstReading(inPods: PodEtcdctl[], endpoints: string[], signal: AbortSignal): Promise<Reading> {
  const attempts: Promise<Reading>[] = [];
  for (const etcdctl of inPods) {
    const attempt = read(etcdctl, endpoints, signal);
    attempts.push(attempt);
    // It is the next pod's turn once this one has failed or is slow, unless any attempt succeeds first.
    const outcome = Promise.race([Promise.any(attempts), attempt, sleep(NEXT_POD_AFTER_MS, signal)]);
    const reading = await outcome.catch(() => undefined);
    if (reading) return reading;
  }
  return Promise.any(attempts).catch(({ errors }: AggregateError) => Promise.reject(errors[0] as Error));
}

async function read(etcdctl: PodEtcdctl, known: string[], signal: AbortSignal): Promise<Reading> {
  const first = await etcdctl.statuses(known, signal);
  const lister = bestInformed(first);
  const members = lister ? await etcdctl.members(lister.endpoint, signal) : [];
  const unasked = members.flatMap((member) => endpointOf(member) ?? []).filter((url) => !known.includes(url));
  const statuses = unasked.length > 0 ? [...first, ...(await etcdctl.statuses(unasked, signal))] : first;

  // `exec` needs an API that answers, so there is a quorum. A pod that reaches none is the one that is cut off.
  const voters = members.filter(({ learner }) => !learner);
  const withLeader = voters.filter(({ id }) =>
    statuses.some(({ memberId, leader }) => memberId === id && leader !== 0n),
  );
  if (withLeader.length < quorumOf(voters.length))
    throw new Error('etcdctl reached too few members that have a leader');
  return { etcdctl, members, statuses };
}

/** The leader of the cluster that most belong to: a member that was wiped and started alone leads one of its own. */
function bestInformed(statuses: MemberStatus[]): MemberStatus | undefined {
  const clusters = [...groupBy(statuses, ({ clusterId }) => clusterId).values()];
  const [largest = []] = clusters.sort((a, b) => b.length - a.length);
  return largest.find(({ leader, memberId }) => leader === memberId) ?? largest.find(({ learner }) => !learner);
}

/** Reads the statuses again if they suggest a divergence. */
async function confirmed({ etcdctl, statuses }: Reading, signal: AbortSignal): Promise<MemberStatus[]> {
  if (!suggestMissingWrites(statuses)) return statuses;
  const endpoints = statuses.map(({ endpoint }) => endpoint);
  const all = [...statuses];
  for (let reading = 1; reading < READINGS; reading++) all.push(...(await etcdctl.statuses(endpoints, signal)));
  return confirmedStatuses([...groupBy(all, ({ endpoint }) => endpoint).values()]);
}
