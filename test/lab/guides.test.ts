// Runs the `sh` blocks of the quick start and the guides, in the order in which a reader would meet them.
import { mkdirSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { helm, installClusterApi, INTERLOCK, REPOSITORY, run, startLab, until } from '../../lab/index.ts';
import { guardRuntime } from '../support/guard-runtime.ts';

const NEW_NAME = 'new-api.lab.test';
let lab, env, cwd;

beforeAll(async () => {
  lab = await startLab({ hosts: 3, workers: 2, certSANs: [NEW_NAME] });
  await lab.startBalancer({ name: NEW_NAME });
  await lab.deployService({ name: 'web', namespace: 'shop' });
  lab.images.set('lab.test/guard', guardRuntime);
  cwd = lab.site.path('reader');
  mkdirSync(cwd);
  const linked = { 'kubectl-interlock': INTERLOCK, helm: helm(), manifests: join(REPOSITORY, 'manifests') };
  for (const [name, target] of Object.entries(linked)) symlinkSync(target, join(cwd, name));
  env = {
    PATH: `${cwd}:${process.env.PATH}`,
    HOME: cwd,
    KUBECONFIG: lab.kubeconfig,
    ETCDCTL_ENDPOINTS: lab.host('cp-1').etcdUrl,
    ETCDCTL_CACERT: lab.etcdClient.caFile,
    ETCDCTL_CERT: lab.etcdClient.certFile,
    ETCDCTL_KEY: lab.etcdClient.keyFile,
    IMAGE: 'lab.test/guard',
    NEW_ADDRESS: `https://${NEW_NAME}:6443`,
  };
});
afterAll(() => lab?.stop());
beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(lab.diagnostics())));

async function startWorkingGuard() {
  const podsLeft = () => lab.api.list('Pod', { namespace: 'kube-interlock' });
  await until("the Helm release's pods to be gone", async () => (await podsLeft()).length === 0, 60_000);
  await lab.startGuard();
  await until('the self-test', async () => (await lab.interlock(['status'])).stdout.includes('is working'));
}

/** What each page must print, and what its reader already has. */
const PAGES = {
  'quick-start.md': { prints: /may be removed now.*Wave 4 {2}worker-1 v\S+, worker-2.*No outage/s },
  'guides/diagnose.md': { prints: /Cluster evidence.*Cluster saved.*3 of 3 voters healthy/s },
  'guides/move-address.md': { prints: /\+.*new-api\.lab\.test.*--yes/s },
  'guides/adopt.md': { prints: /Would have been refused.*has been upgraded.*uninstalled/s },
  'guides/cluster-api.md': { prints: /prod annotated/, given: () => installClusterApi(lab, { controllers: false }) },
  'guides/break-glass.md': { prints: /is overridden.*is working.*is uninstalled/s, given: startWorkingGuard },
};

/** These restart hosts, so the tests of the real cluster run them. */
const ON_REAL_HOSTS = ['patch', 'upgrade', 'certificates', 'replace-host'].map((name) => `guides/${name}.md`);

test('every guide is run', () => {
  const guides = readdirSync(join(REPOSITORY, 'docs/guides')).map((name) => `guides/${name}`);
  expect([...Object.keys(PAGES), ...ON_REAL_HOSTS]).toEqual(expect.arrayContaining(guides));
});

test.each(Object.entries(PAGES))('the commands of %s work', async (page, { prints, given }) => {
  await given?.();
  const blocks = [...readFileSync(join(REPOSITORY, 'docs', page), 'utf8').matchAll(/```sh\n(.*?)```/gs)];
  const script = `exec 2>&1\n${blocks.map(([, commands]) => commands).join('')}`;
  const { code, stdout } = await run('bash', ['-ec', script], { env, cwd });
  expect(code, stdout).toBe(0);
  expect(stdout).toMatch(prints);
});
