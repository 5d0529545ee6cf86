// etcdctl prints protobuf messages as Go's JSON does: a field whose value is zero, false or empty is left out.
import * as z from 'zod';
import { parse } from '../base/parse.ts';
import { many } from '../kube/objects/fields.ts';
import type { OutputReader } from '../kube/saved/collector.ts';
import type { ControlPlaneEvidence, EtcdEvidence } from './evidence.ts';

/** What one etcdctl command printed. */
export type EtcdctlPart = Omit<EtcdEvidence, 'at'>;

/** A bare number, or the hexadecimal string that `--hex` makes of it. */
const id = z
  .union([z.bigint(), z.int(), z.string().regex(/^([0-9a-f]{1,16}|\d{17,20})$/i)], { error: 'expected a 64-bit id' })
  .transform((value) => BigInt(typeof value === 'string' && value.length <= 16 ? `0x${value}` : value))
  .default(0n);
const whole = z
  .union([z.int(), z.bigint(), z.string().regex(/^-?\d+$/)], { error: 'expected an integer' })
  .transform(Number);
const integer = whole.default(0);
const header = z.object({ cluster_id: id, member_id: id, revision: integer }).prefault({});

const memberList = z
  .object({
    members: many(
      z
        .object({
          ID: id,
          name: z.string().default(''),
          peerURLs: many(z.string()),
          clientURLs: many(z.string()),
          isLearner: z.boolean().default(false),
        })
        .transform(({ ID, name, peerURLs, clientURLs, isLearner }) => ({
          id: ID,
          name,
          peerUrls: peerURLs,
          clientUrls: clientURLs,
          learner: isLearner,
        })),
    ),
  })
  .transform(({ members }): EtcdctlPart => ({ members }));

const status = z
  .object({
    Endpoint: z.string(),
    Status: z.object({
      header,
      version: z.string().default(''),
      leader: id,
      raftAppliedIndex: whole.optional(),
      isLearner: z.boolean().default(false),
      errors: many(z.string()),
    }),
  })
  .transform(({ Endpoint, Status }) => ({
    endpoint: Endpoint,
    memberId: Status.header.member_id,
    clusterId: Status.header.cluster_id,
    version: Status.version,
    leader: Status.leader,
    revision: Status.header.revision,
    appliedIndex: Status.raftAppliedIndex,
    learner: Status.isLearner,
    errors: Status.errors,
  }));

const health = z
  .object({ endpoint: z.string(), health: z.boolean(), error: z.string().optional() })
  .transform(({ endpoint, health: healthy, error }) => ({ endpoint, healthy, error }));

const hash = z
  .object({
    Endpoint: z.string(),
    HashKV: z.object({ header, hash: integer, compact_revision: integer, hash_revision: integer }),
  })
  .transform(({ Endpoint, HashKV }) => ({
    endpoint: Endpoint,
    memberId: HashKV.header.member_id,
    revision: HashKV.hash_revision || HashKV.header.revision,
    compactRevision: HashKV.compact_revision,
    hash: HashKV.hash,
  }));

const ALARM_NAMES = ['NONE', 'NOSPACE', 'CORRUPT'];
const alarm = z
  .object({ memberID: id, alarm: z.union([z.number(), z.string()]).default(0) })
  .transform(({ memberID, alarm: type }) => ({ memberId: memberID, alarm: ALARM_NAMES[Number(type)] ?? String(type) }));

/**
 * Recognises one document of `etcdctl … -w json` by its content, with big integers as `bigint`. Returns undefined if
 * it is something else, and throws an InputError if it is etcdctl's but malformed.
 */
export function readEtcdctl(document: unknown): EtcdctlPart | undefined {
  if (Array.isArray(document)) {
    const shows = (...keys: string[]): boolean => document.some((entry) => has(entry, ...keys));
    if (shows('Endpoint', 'Status')) return { statuses: parse(z.array(status), document, 'etcdctl endpoint status') };
    if (shows('Endpoint', 'HashKV')) return { hashes: parse(z.array(hash), document, 'etcdctl endpoint hashkv') };
    if (shows('endpoint', 'health')) return { health: parse(z.array(health), document, 'etcdctl endpoint health') };
    return undefined;
  }
  if (has(document, 'header', 'members')) return parse(memberList, document, 'etcdctl member list');
  if (has(document, 'alarms') && !has(document, 'kind')) {
    const { alarms } = parse(z.object({ alarms: many(alarm) }), document, 'etcdctl alarm list');
    return { alarms: alarms.filter((one) => one.alarm !== 'NONE') };
  }
  // With no alarm raised, only the header is printed.
  const bare = has(document, 'header') && Object.keys(document).length === 1 && has(document.header, 'cluster_id');
  return bare ? { alarms: [] } : undefined;
}

/** Joins the output of several commands, or of one command run on each host. Undefined if there is none. */
export function evidenceFromEtcdctl(parts: readonly EtcdctlPart[]): ControlPlaneEvidence | undefined {
  if (parts.length === 0) return undefined;
  const all = <T>(pick: (part: EtcdctlPart) => T[] | undefined): T[] | undefined =>
    parts.some(pick) ? parts.flatMap((part) => pick(part) ?? []) : undefined;
  const members = all((part) => part.members);
  return {
    etcd: {
      members: members && [...new Map(members.map((member) => [member.id, member])).values()],
      statuses: all((part) => part.statuses),
      health: all((part) => part.health),
      hashes: all((part) => part.hashes),
      alarms: all((part) => part.alarms),
    },
  };
}

export function etcdctlReader(): OutputReader {
  const parts: EtcdctlPart[] = [];
  return {
    add(document) {
      const part = readEtcdctl(document);
      if (part) parts.push(part);
      return part !== undefined;
    },
    finish(evidence) {
      if (parts.length > 0) evidence.controlPlane = { ...evidence.controlPlane, ...evidenceFromEtcdctl(parts) };
    },
  };
}

function has<Key extends string>(value: unknown, ...keys: Key[]): value is Record<Key, unknown> {
  return typeof value === 'object' && value !== null && keys.every((key) => key in value);
}
