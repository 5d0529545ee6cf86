import { readFileSync, statSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';
import { Client, credentials } from '@grpc/grpc-js';
import protobuf from 'protobufjs';
import { etcd35Folder } from '../../lab/debian.ts';
import { type Host, type Lab, Load, outputOf, sleep } from '../../lab/index.ts';
import type { Result } from '../report.ts';
import { inLab, inParallel } from '../scene.ts';
import { figure } from '../stats.ts';

const DATABASE_BYTES = 1e9;
const VALUE_BYTES = 12_000;
const PUTS_AT_ONCE = 100;
const WRITES_A_SECOND = 60;
const GUARDED_MS = 60_000;
/** Before and after each guarded minute. */
const UNGUARDED_MS = GUARDED_MS / 2;
const TARGET = 1.2;

const TRANSACTION = protobuf
  .parse(
    `syntax = "proto3";
    message Put { string key = 1; bytes value = 2; }
    message Operation { Put put = 2; }
    message Transaction { repeated Operation success = 2; }`,
  )
  .root.lookupType('Transaction');

interface Window {
  latencies: number[];
  /** Summed over the members. */
  scans: number;
}

export async function hashes(): Promise<Result> {
  const environment = process.env;
  // A member keeps its latest entries in memory, and at the lab's pace of collecting garbage three would not fit.
  process.env = { ...environment, PATH: etcd35Folder() + delimiter + environment.PATH, GOGC: '100' };
  try {
    return await inLab({ hosts: 3, workers: 0 }, measure);
  } finally {
    process.env = environment;
  }
}

async function measure(lab: Lab): Promise<Result> {
  await fill(lab);
  // Warms the API servers up.
  await underWrites(lab, 5000);
  const first = await underWrites(lab, UNGUARDED_MS);
  const scanning = await guarded(lab);
  const second = await underWrites(lab, UNGUARDED_MS);
  await compactTwice(lab);
  const stored = await guarded(lab);
  const third = await underWrites(lab, UNGUARDED_MS);

  const row = (title: string, { latencies, scans }: Window): string[] => [
    title,
    figure(latencies.length),
    ...[0.5, 0.99, 1].map((share) => `${figure(quantile(latencies, share), 1)} ms`),
    figure(scans),
  ];
  const target = (when: string, { latencies }: Window, ...around: Window[]): Result['targets'][number] => {
    const ratio =
      quantile(latencies, 0.99) /
      quantile(
        around.flatMap((one) => one.latencies),
        0.99,
      );
    return {
      target: `p99 within ${TARGET}× of no guard, ${when}`,
      measured: `${figure(ratio, 2)}×`,
      met: ratio <= TARGET,
    };
  };
  return {
    tables: [
      [
        [`In order, on ${figure(sizeOf(lab.host('cp-1')) / 1e9, 2)} GB`, 'Writes', 'Median', 'p99', 'Slowest', 'Scans'],
        row('No guard', first),
        row('Guard, no stored hash', scanning),
        row('No guard', second),
        row('Guard, stored hashes', stored),
        row('No guard', third),
      ],
    ],
    targets: [
      target('with stored hashes', stored, second, third),
      target('in a minute with a scan', scanning, first, second),
    ],
  };
}

async function guarded(lab: Lab): Promise<Window> {
  const guard = await lab.startGuard({ config: { etcd: lab.etcdClient } });
  const window = await underWrites(lab, GUARDED_MS);
  const compared = await guard.metric('kube_interlock_controller_reconcile_duration_seconds_count', {
    controller: 'etcd-divergence',
  });
  if (compared === 0 || guard.audit().some(({ rule }) => rule === 'etcd-divergence'))
    throw new Error(`The members were not found alike.\n${guard.tail()}`);
  // Stopped in good order, it leaves its Lease free for the next.
  await guard.stop();
  await guard.remove();
  return window;
}

/** Through each API server in turn, and so through each member. */
async function underWrites({ hosts }: Lab, ms: number): Promise<Window> {
  const scansSoFar = async (): Promise<number> =>
    (await Promise.all(hosts.map((host) => host.hashScans()))).reduce((sum, count) => sum + count);
  const before = await scansSoFar();
  const latencies: number[] = [];
  const write = async (sequence: number): Promise<void> => {
    const started = performance.now();
    const body = { metadata: { generateName: `write-${sequence}-` } };
    const answer = await hosts[sequence % hosts.length]?.api.request('POST', '/api/v1/namespaces/default/configmaps', {
      body,
    });
    if (!answer?.ok) throw new Error(answer?.message);
    latencies.push(performance.now() - started);
  };
  const load = new Load(write, { rate: WRITES_A_SECOND });
  await sleep(ms);
  const { failures, skipped } = await load.stop();
  if (failures[0] || skipped > 0) throw new Error(`A write failed or could not be sent: ${failures[0]?.error}`);
  return { latencies, scans: (await scansSoFar()) - before };
}

/** Straight into etcd, under keys that no API server caches. */
async function fill(lab: Lab): Promise<void> {
  const host = lab.host('cp-1');
  const { caFile, keyFile, certFile } = lab.etcdClient;
  const security = credentials.createSsl(readFileSync(caFile), readFileSync(keyFile), readFileSync(certFile));
  const client = new Client(`${host.address}:2379`, security, { 'grpc.ssl_target_name_override': 'localhost' });
  const asIs = (bytes: Buffer): Buffer => bytes;
  const send = promisify((bytes: Buffer, done: (error: unknown) => void) =>
    client.makeUnaryRequest('/etcdserverpb.KV/Txn', asIs, asIs, bytes, done),
  );
  const value = Buffer.alloc(VALUE_BYTES, 'x');
  await lab.controlPlane.moveLeader(host);
  await inParallel(DATABASE_BYTES / VALUE_BYTES / PUTS_AT_ONCE, 2, (batch) => {
    const success = Array.from({ length: PUTS_AT_ONCE }, (_, index) => ({
      put: { key: `/filler/${batch}/${index}`, value },
    }));
    return send(Buffer.from(TRANSACTION.encode({ success }).finish()));
  });
  client.close();
}

/** What the API servers will have done a quarter of an hour after they started. */
async function compactTwice({ controlPlane }: Lab): Promise<void> {
  const note = async (revision: number): Promise<number> => {
    const answer = outputOf(await controlPlane.etcdctl(['put', 'compact_rev_key', String(revision), '-w', 'json']));
    return (JSON.parse(answer) as { header: { revision: number } }).header.revision;
  };
  let revision = await note(0);
  for (let round = 0; round < 2; round++) {
    const next = await note(revision);
    outputOf(await controlPlane.etcdctl(['compact', '--physical', '--command-timeout=60s', String(revision)]));
    revision = next;
  }
}

function sizeOf({ dataDir }: Host): number {
  return statSync(join(dataDir, 'member/snap/db')).size;
}

function quantile(samples: readonly number[], share: number): number {
  return samples.toSorted((a, b) => a - b)[Math.ceil(share * samples.length) - 1] ?? NaN;
}
