// etcdctl prints protobuf messages as Go's JSON does: a field whose value is zero, false or empty is left out.
import * as z from 'zod';
import { parse } from '../base/parse.ts';
import { many } from '../kube/objects/fields.ts';
import type { Origin, OutputReader } from '../saved/collector.ts';
import { isEtcdctlLine, readEtcdctlText } from './etcdctl-text.ts';
import { type EtcdctlPart, joinParts } from './join.ts';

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
          /** As `--hex` spells it. */
          clientURLS: many(z.string()),
          isLearner: z.boolean().default(false),
        })
        .transform(({ ID, name, peerURLs, clientURLs, clientURLS, isLearner }) => ({
          id: ID,
          name,
          peerUrls: peerURLs,
          clientUrls: [...clientURLs, ...clientURLS],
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
      dbSize: whole.optional(),
      dbSizeInUse: whole.optional(),
      dbSizeQuota: whole.optional(),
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
    dbSize: Status.dbSize,
    dbSizeInUse: Status.dbSizeInUse,
    dbSizeQuota: Status.dbSizeQuota,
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
  // One entry of a list, as `jq '.[]'` leaves it.
  if (has(document, 'Endpoint') || has(document, 'endpoint', 'health')) return readEtcdctl([document]);
  if (has(document, 'header', 'members')) return parse(memberList, document, 'etcdctl member list');
  if (has(document, 'alarms') && !has(document, 'kind')) {
    const { alarms } = parse(z.object({ alarms: many(alarm) }), document, 'etcdctl alarm list');
    return { alarms: alarms.filter((one) => one.alarm !== 'NONE') };
  }
  // With no alarm raised, only the header is printed.
  const bare = has(document, 'header') && Object.keys(document).length === 1 && has(document.header, 'cluster_id');
  return bare ? { alarms: [] } : undefined;
}

/** The first keys of each document, in etcdctl's order or in one that a tool has made. */
const OPENINGS = [
  String.raw`header"\s*:\s*\{\s*"(?:cluster_id|member_id|raft_term)`,
  String.raw`Endpoint"[^{}]*"(?:Status|HashKV)`,
  String.raw`(?:Status|HashKV)"\s*:\s*\{[^]*"(?:header|dbSize|dbSizeInUse|raftIndex|compact_revision)`,
  String.raw`endpoint"[^{}]*"health`,
  String.raw`(?:error|took|health)"[^{}]*"(?:health"[^{}]*"endpoint|endpoint"[^{}]*"(?:health|took))`,
  String.raw`(?:members|alarms)"[^{]*\{\s*"(?:ID|memberID|alarm|clientURLs|peerURLs|isLearner)`,
];
const OPENING = new RegExp(String.raw`^[[\s]*\{\s*"(?:${OPENINGS.join('|')})"`);

export function etcdctlReader(): OutputReader {
  const kept: { part: EtcdctlPart; savedAt: number }[] = [];
  const keep = (part: EtcdctlPart, { command, savedAt }: Origin): void => {
    // A pipe may have dropped some of the rows.
    const askedAll = /\s--cluster(?:=true)?(?:\s|$)/.test(command) && !/\|\s*(?!tee|jq\s*\.?\s*$)\w/.test(command);
    kept.push({ part: { ...part, askedAll: askedAll && Boolean(part.statuses ?? part.health) }, savedAt });
  };
  return {
    add(document, origin) {
      const part = readEtcdctl(document);
      if (part) keep(part, origin);
      return part !== undefined;
    },
    addText(text, origin) {
      const { output, unclear } = readEtcdctlText(text);
      const { memberLists, ...rest } = output;
      for (const members of memberLists) keep({ members }, origin);
      const lists = Object.entries(rest).filter(([, list]) => list.length > 0);
      if (lists.length > 0) keep(Object.fromEntries(lists), origin);
      return { read: memberLists.length + lists.length > 0, unclear };
    },
    recognises: isEtcdctlLine,
    opensDocument: (start) => OPENING.test(start),
    finish(evidence) {
      const parts = kept.sort((a, b) => a.savedAt - b.savedAt).map(({ part }) => part);
      const etcd = joinParts(parts);
      if (etcd) evidence.controlPlane = { ...evidence.controlPlane, etcd };
    },
  };
}

function has<Key extends string>(value: unknown, ...keys: Key[]): value is Record<Key, unknown> {
  return typeof value === 'object' && value !== null && keys.every((key) => key in value);
}
