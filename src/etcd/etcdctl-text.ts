// etcdctl's default output and its tables. Both print the same cells, so a row is read by the shape of its cells,
// which also spans the columns that each release has added.
import { Malformed } from '../saved/limits.ts';
import { isRejection, rejectedIn } from './rejection.ts';
import type { EtcdEvidence, ListedMember, MemberStatus } from './evidence.ts';

export interface TextOutput extends Required<
  Pick<EtcdEvidence, 'statuses' | 'health' | 'bareHashes' | 'alarms' | 'silent' | 'rejected'>
> {
  /** One for each time that `member list` was run. */
  memberLists: ListedMember[][];
}

const ID = '[0-9a-f]{1,16}';
const ENDPOINT = String.raw`(?:[a-z]+://)?[\w.:[\]-]+:\d{1,5}/?`;
const BAR = /[|│]/;
const BORDER = /^[+┌├└][-+─┬┼┴┐┤┘]{8,}$/;
const HEADING = /^[|│] *(?:ENDPOINT *[|│] *(?:ID|HEALTH|HASH)|ID *[|│] *STATUS *[|│] *NAME) *[|│]/;
const NEXT = String.raw`(?:, +| *[|│] *)`;
const MEMBER = new RegExp(`^(?:[|│] *)?${ID}${NEXT}(?:un)?started\\b`);
const STATUS = new RegExp(`^(?:[|│] *)?${ENDPOINT}${NEXT}${ID}${NEXT}\\d+\\.\\d`);
const HASH = new RegExp(`^${ENDPOINT}, \\d{4,10}(?:, \\d+)?$`);
const HEALTH = new RegExp(`^(${ENDPOINT}) is (?:healthy: success|unhealthy: (?:failed to [a-z ]+: )?(.*))`);
const ALARM = /^(?:memberID:(\d{1,20}) +)?alarm:([A-Z]+)$/;
const FAILURE = /\bFailed to get the (?:status|hash) of endpoint (\S+)/;
const REMARK = /^(?:Error: (?:unhealthy cluster|context deadline exceeded)|Failed to get the |\{"level":)/;

/** `-w fields`, and the output of etcdctl's version 2. */
const OTHER_FORMAT =
  /^"(?:ClusterID|MemberID)" : \d|^[0-9a-f]{8,16}: name=|^member [0-9a-f]{8,16} is (?:un)?(?:healthy|reachable)/;
/** The same output inside something else, such as a log or Ansible's result. */
const QUOTED =
  /[0-9a-f]{12}\W{1,9}(?:un)?started\b|:2379\W{1,9}[0-9a-f]{12}|is (?:un)?healthy: \w+ (?:to )?commit|memberID:\d+ alarm:|\\"(?:peerURLs|raftIndex)\\"/;

const UNITS = ['B', 'kB', 'MB', 'GB', 'TB'];

export function isEtcdctlLine(line: string): boolean {
  const shapes = [BORDER, MEMBER, STATUS, HASH, HEALTH, ALARM, REMARK, OTHER_FORMAT, /^[|│]/];
  return shapes.some((shape) => shape.test(line.trim()));
}

/** Reads the lines that are etcdctl's, and throws Malformed at one that is damaged. `unclear`: others seem to be. */
export function readEtcdctlText(text: string): { output: TextOutput; unclear: boolean } {
  const output: TextOutput = {
    memberLists: [[]],
    statuses: [],
    health: [],
    bareHashes: [],
    alarms: [],
    silent: [],
    rejected: [],
  };
  // A web page or a chat turns spaces into unbreakable ones, and indents or quotes the lines.
  const lines = text.split('\n').map((line) =>
    line
      .replaceAll('\u00a0', ' ')
      .replaceAll('\0', '')
      .replace(/^[\s>]+/, '')
      .trimEnd(),
  );
  let unclear = false;
  for (let index = 0; index < lines.length; index++) {
    const line = lines[index] ?? '';
    // Any other line ends a member list.
    if (line !== '' && !MEMBER.test(line) && output.memberLists.at(-1)?.length !== 0) output.memberLists.push([]);
    if (HEADING.test(line)) index = readTable(lines, index, output);
    else if (OTHER_FORMAT.test(line)) throw unreadable('this format of', index);
    else if (MEMBER.test(line) || STATUS.test(line) || HASH.test(line)) addRow(cellsOf(line), index, output);
    else if (!readSentence(line, output)) unclear ||= QUOTED.test(line);
  }
  output.memberLists = output.memberLists.filter((list) => list.length > 0);
  output.rejected = rejectedEndpoints(lines);
  const leader = output.statuses.find(({ leader: id }) => id)?.leader;
  for (const status of output.statuses) status.leader ??= leader;
  return { output, unclear };
}

/** `endpoint status` names its first endpoint in every warning, and the one that failed on the next line. */
function rejectedEndpoints(lines: readonly string[]): string[] {
  const written = lines.filter((line) => line !== '');
  return written.flatMap((line, index) => {
    const [, failed] = FAILURE.exec(line) ?? [];
    if (failed) return isRejection(line) ? [failed] : [];
    const warnedOf = rejectedIn(line);
    const [, failedNext] = FAILURE.exec(written[index + 1] ?? '') ?? [];
    return warnedOf.length > 0 && failedNext ? [failedNext] : warnedOf;
  });
}

function readSentence(line: string, output: TextOutput): boolean {
  const [, endpoint, error] = HEALTH.exec(line) ?? [];
  const [, memberId = '0', alarm] = ALARM.exec(line) ?? [];
  const [, silent] = FAILURE.exec(line) ?? [];
  if (endpoint) output.health.push({ endpoint, healthy: error === undefined, error });
  if (alarm) output.alarms.push({ memberId: BigInt(memberId), alarm });
  if (silent) output.silent.push(silent);
  return Boolean(endpoint ?? alarm ?? silent);
}

/** Returns the index of its last line. A table that was cut short would make members vanish, so it is refused. */
function readTable(lines: readonly string[], heading: number, output: TextOutput): number {
  const width = cellsOf(lines[heading] ?? '').length;
  const rows: { cells: string[]; index: number }[] = [];
  let index = heading + 1;
  for (let borders = 0; ; index++) {
    const line = lines[index];
    if (line === undefined) throw new Malformed("etcdctl's table ends too early", index - Number(!lines.at(-1)));
    if (BORDER.test(line) && ++borders === 2) break;
    if (BORDER.test(line) || line === '' || readSentence(line, output) || REMARK.test(line)) continue;
    const cells = cellsOf(line);
    if (cells.length !== width || !BAR.test(line.at(-1) ?? '')) throw unreadable('this row of', index);
    const above = cells[0] === '' ? rows.at(-1) : undefined;
    // A long cell is wrapped onto further lines.
    if (above) above.cells = above.cells.map((cell, column) => `${cell} ${cells[column]}`.trim());
    else rows.push({ cells, index });
  }
  for (const row of rows) addRow(row.cells, row.index, output);
  return index;
}

function cellsOf(line: string): string[] {
  const cells = BAR.test(line[0] ?? '') ? line.split(BAR).slice(1, -1) : `${line} `.split(', ');
  return cells.map((cell) => cell.trim());
}

function addRow(cells: string[], index: number, output: TextOutput): void {
  const [endpoint = '', second = '', third = '', error] = cells;
  const [member, status] = [memberOf(cells), statusOf(cells)];
  if (member) output.memberLists.at(-1)?.push(member);
  else if (status) output.statuses.push(status);
  else if (isFlag(second) && cells.length === 4) {
    output.health.push({ endpoint, healthy: second === 'true', error: error || undefined });
  } else if (/^\d+$/.test(second) && /^\d*$/.test(third) && cells.length <= 3) {
    output.bareHashes.push({ endpoint, hash: Number(second), revision: Number(third) || undefined });
  } else throw unreadable('this row of', index);
}

function memberOf([id = '', state, name = '', peers = '', clients, learner = 'false']: string[]):
  ListedMember | undefined {
  if (!isId(id) || (state !== 'started' && state !== 'unstarted') || clients === undefined) return undefined;
  const [peerUrls = [], clientUrls = []] = [peers, clients].map((urls) => urls.split(/[, ]+/).filter(Boolean));
  if (!isFlag(learner) || ![...peerUrls, ...clientUrls].every((url) => /^\w+:\/\/.+:\d+\/?$/.test(url)))
    return undefined;
  return { id: BigInt(`0x${id}`), name, peerUrls, clientUrls, learner: learner === 'true' };
}

/** Text shows neither the cluster's id nor the revision, so it can prove no divergence. */
function statusOf([endpoint = '', id = '', version = '', ...rest]: string[]): MemberStatus | undefined {
  const flags = rest.findIndex(isFlag);
  const [dbSize, dbSizeInUse, dbSizeQuota] = rest.slice(0, Math.max(0, flags)).flatMap((cell) => bytesOf(cell) ?? []);
  const [leads, learner, ...tail] = rest.slice(flags);
  const counters = [learner, ...tail].filter((cell) => /^\d+$/.test(cell ?? ''));
  // The last counter is followed by the errors, even if there are none. etcd 3.3 has neither them nor learners.
  const whole = isFlag(learner) ? counters.length >= 3 && tail.length > 3 : counters.length === 2;
  if (!isId(id) || dbSize === undefined || !whole) return undefined;
  const errors = tail.slice(3).filter((cell) => /[a-z]/.test(cell) && !isFlag(cell));
  const memberId = BigInt(`0x${id}`);
  // The text does not say whom a follower follows.
  const followed = errors.some((error) => error.includes('no leader')) ? 0n : undefined;
  return {
    ...{ endpoint, memberId, clusterId: 0n, version, revision: 0, learner: learner === 'true' },
    leader: leads === 'true' ? memberId : followed,
    appliedIndex: isFlag(learner) ? Number(counters[2]) : undefined,
    errors: errors.flatMap((cell) => cell.split(/ ?, /)),
    ...{ dbSize, dbSizeInUse, dbSizeQuota },
  };
}

function bytesOf(cell: string): number | undefined {
  const [, amount, unit = ''] = /^(\d+(?:\.\d+)?) (\w+)$/.exec(cell) ?? [];
  return UNITS.includes(unit) ? Math.round(Number(amount) * 1000 ** UNITS.indexOf(unit)) : undefined;
}

function isId(cell: string): boolean {
  return /^[0-9a-f]{1,16}$/.test(cell);
}

function isFlag(cell: string | undefined): boolean {
  return cell === 'true' || cell === 'false';
}

function unreadable(what: string, index: number): Malformed {
  return new Malformed(`cannot read ${what} etcdctl's output. Save it again with -w json`, index + 1);
}
