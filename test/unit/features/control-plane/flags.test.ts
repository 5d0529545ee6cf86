import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { keepBorrowing } from '../../../../src/features/control-plane/retirement/borrow-helper.ts';
import { flagIn, withFlag } from '../../../../src/features/control-plane/retirement/flags.ts';
import { installHelper, keepRetired } from '../../../../src/features/control-plane/retirement/helper.ts';
import { takeCharge } from '../../../../src/features/control-plane/retirement/succession.ts';
import { folderOf } from '../../../support/cli.ts';

const OWN = 'https://127.0.0.1:2379';
const OTHERS = 'https://192.0.2.12:2379,https://192.0.2.13:2379';
const HOUR = 3_600_000;

const KUBEADM = `# edited by hand
spec:
  containers:
  - name: sidecar
    command: [tail, --etcd-servers=none]
  - command:
    - kube-apiserver
    - --etcd-servers=${OWN}
    - --secure-port=6443   # the usual
    name: kube-apiserver
`;
const command = ['kube-apiserver', `--etcd-servers=${OWN}`];

describe.each([
  ["kubeadm's", KUBEADM],
  ['with CRLF', KUBEADM.replaceAll('\n', '\r\n')],
  ['with a BOM', `\ufeff${KUBEADM}`],
  ['with quotes', KUBEADM.replace(`--etcd-servers=${OWN}`, "'$&'")],
  ['with args, and no last newline', `${KUBEADM}    args:\n      - "--v=2"`],
  ['in JSON', JSON.stringify({ spec: { containers: [{ name: 'kube-apiserver', command }] } }, undefined, 2)],
])('a manifest, %s,', (_, manifest) => {
  test('changes in one value, and back to the byte', () => {
    const borrowing = withFlag(manifest, 'etcd-servers', OTHERS);
    expect(borrowing).toBe(manifest.replace(OWN, OTHERS));
    expect(withFlag(borrowing, 'etcd-servers', OWN)).toBe(manifest);
  });

  test('gains a flag, and keeps every other byte', () => {
    const edited = withFlag(manifest, 'shutdown-delay-duration', '10s');
    expect(flagIn(edited, 'shutdown-delay-duration')).toBe('10s');
    expect(edited.replace(/(\r?\n +- |, ")--shutdown-delay-duration=10s"?/, '')).toBe(manifest);
  });
});

test.each([
  ['twice', KUBEADM.replace('--secure-port=6443', '--etcd-servers=https://192.0.2.9:2379')],
  ['in two words', KUBEADM.replace(`=${OWN}`, `\n    - ${OWN}`)],
])('a flag that is given %s is not edited', (_, manifest) => {
  expect(() => withFlag(manifest, 'etcd-servers', OTHERS)).toThrow('must give --etcd-servers once');
});

async function hostWithHelper() {
  const root = folderOf();
  mkdirSync(join(root, 'manifests'));
  const path = join(root, 'manifests', 'kube-apiserver.yaml');
  writeFileSync(path, KUBEADM, { mode: 0o640 });
  await installHelper(root, 'the helper');
  return { root, path, text: () => readFileSync(path, 'utf8'), files: () => readdirSync(root, { recursive: true }) };
}
const TIDY = ['manifests', join('manifests', 'kube-apiserver.yaml')];

describe('a borrowing host', () => {
  /** Each poll is a second. Resolves with the seconds in which the manifest named the other members. */
  async function run(host, world, bootId = 'first') {
    const stopping = new AbortController();
    const borrowedAt = [];
    let second = 0;
    let state;
    const askPeers = async () => {
      if (host.text().includes(OTHERS)) borrowedAt.push(second);
      state = { until: HOUR, follower: true, ...world(++second) };
      if (state.shutdown) stopping.abort();
      return state.until;
    };
    const options = { root: host.root, bootId, askPeers, handOver: async () => state.follower, say() {}, pollMs: 0 };
    await keepBorrowing({ ...options, now: () => second * 1000 }, OTHERS, stopping.signal);
    return borrowedAt;
  }

  test.each([
    ['its turn is ended', (second) => second >= 5 && { until: 0 }, 4],
    ['the roll has died', () => ({ until: 8000 }), 7],
    ['no other API server answers', (second) => second >= 3 && { until: undefined }, 22],
    ['its member has kept the lead', (second) => ({ follower: false, until: second < 9 ? HOUR : 0 }), undefined],
  ])('is as it was once %s', async (_, world, lastSecond) => {
    const host = await hostWithHelper();
    expect((await run(host, world)).at(-1)).toBe(lastSecond);
    expect([host.text(), statSync(host.path).mode & 0o777, host.files()]).toEqual([KUBEADM, 0o640, TIDY]);
  });

  test('keeps the manifest that kubeadm writes meanwhile, and does not borrow again', async () => {
    const host = await hostWithHelper();
    const upgraded = KUBEADM.replace(OWN, 'https://[::1]:2379');
    const borrowedAt = await run(host, (second) => {
      if (second === 3) writeFileSync(host.path, upgraded);
      return { until: 9000 };
    });
    expect([borrowedAt, host.text()]).toEqual([[1, 2], upgraded]);
  });

  test("keeps another of the command's changes", async () => {
    const host = await hostWithHelper();
    await run(host, (second) => {
      if (second === 3) writeFileSync(host.path, host.text().replace('6443', '8443'));
      return { until: 5000 };
    });
    expect(host.text()).toBe(KUBEADM.replace('6443', '8443'));
  });

  test.each([
    ['its container', 'first', 5],
    ['the host', 'second', 0],
  ])('goes back to its own member after a restart of %s', async (_, bootId, polls) => {
    const host = await hostWithHelper();
    await run(host, (second) => ({ shutdown: second === 3 }));
    expect(await run(host, () => ({ until: 5000 }), bootId)).toHaveLength(polls);
    expect([host.text(), host.files()]).toEqual([KUBEADM, TIDY]);
  });
});

test.each([
  ['keeps its new flags if it becomes ready', 30, withFlag(KUBEADM, 'v', '2')],
  ['gets its old manifest back if it does not', Infinity, KUBEADM],
])('a retired API server %s', async (_, readyAt, expected) => {
  const host = await hostWithHelper();
  let second = 0;
  const tried = new Set();
  const isReady = async () => tried.add(host.text()) && ++second >= readyAt;
  const yes = async () => true;
  await keepRetired(
    {
      ...{ root: host.root, bootId: 'first', isServed: yes, handOver: yes, isMemberRemoved: async () => false },
      askPeers: async () => (++second < 3 ? HOUR : 0),
      trial: { flags: { v: '2' }, isReady },
      ...{ now: () => second * 1000, say() {}, pollMs: 0 },
    },
    new AbortController().signal,
  );
  expect([...tried]).toEqual([withFlag(KUBEADM, 'v', '2')]);
  expect([host.text(), host.files()]).toEqual([expected, TIDY]);
});

test('under a kubelet that replaces its pods, the API server uses the other members until the new one is steady', async () => {
  const host = await hostWithHelper();
  let ms = 0;
  const yes = async () => true;
  const shared = { root: host.root, bootId: 'first', isServed: yes, handOver: yes, isMemberRemoved: async () => false };
  Object.assign(shared, { now: () => (ms += 500), say() {}, pollMs: 0, askPeers: async () => (ms < 5000 ? HOUR : 0) });
  const ending = new AbortController();
  const earlier = await takeCharge(host.root, ending.signal);
  const later = takeCharge(host.root, new AbortController().signal);
  await expect.poll(() => earlier.hasSuccessor()).toBe(true);

  const members = { others: OTHERS, isOwnUp: yes };
  const say = (line) => line.includes(OTHERS) && ending.abort();
  await keepRetired({ ...shared, ...earlier, members, say }, ending.signal);
  earlier.resign();
  expect(host.text()).toContain(OTHERS);

  const answers = [true, false, false, false];
  const seen = [];
  members.isOwnUp = async () => seen.push(flagIn(host.text(), 'etcd-servers')) && (answers.shift() ?? true);
  const charge = await later;
  await keepRetired({ ...shared, ...charge, members }, new AbortController().signal);
  charge.resign();
  expect([answers, new Set(seen)]).toEqual([[], new Set([OTHERS])]);
  expect([host.text(), host.files()]).toEqual([KUBEADM, TIDY]);
});
