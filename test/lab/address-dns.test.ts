// DNS_OUTAGE=long breaks the guard's resolver for five minutes, with the default settings.
import { readFileSync, writeFileSync } from 'node:fs';
import { afterAll, test } from 'vitest';
import { sleep, startLab, until } from '../../lab/index.ts';
import { KubeProxy } from '../../lab/kube-proxy.ts';

const { outageMs, config } =
  process.env.DNS_OUTAGE === 'long'
    ? { outageMs: 300_000, config: {} }
    : { outageMs: 5000, config: { apiAddress: { failingFor: '1s' } } };

const WRITES_OF_THE_GUARD = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  omitStages: ['RequestReceived'],
  rules: [
    {
      level: 'Metadata',
      users: ['system:serviceaccount:kube-interlock:kube-interlock'],
      verbs: ['create', 'update', 'patch', 'delete', 'deletecollection'],
    },
  ],
};

/** What a guard writes whatever happens, and its reports. A review is a question, and stores nothing. */
const isBookkeeping = ({ objectRef: { resource, namespace }, requestURI }) =>
  requestURI.includes('dryRun=All') ||
  /^events$|reviews$/.test(resource) ||
  (namespace === 'kube-interlock' && ['leases', 'configmaps'].includes(resource));

const labs = [];
afterAll(() => Promise.all(labs.map((lab) => lab.stop())));

// One copy names a host by its IP address, which the guard can still reach, and so might move the others to.
test.concurrent.for([
  ['kube-public/cluster-info', /no good address is known/],
  ['kube-system/kubeadm-config', /nothing shows that it fails from the nodes too/],
])(
  "with only the guard's DNS broken and a host's address in %s, no object changes",
  { timeout: outageMs + 180_000 },
  async ([pinned, report], { expect, onTestFailed }) => {
    const lab = await startLab({
      workers: 1,
      apiServerFlags: (site) => ({
        'audit-policy-file': site.write('audit.json', JSON.stringify(WRITES_OF_THE_GUARD)),
        'audit-log-path': site.path('audit.log'),
      }),
    });
    labs.push(lab);
    onTestFailed(() => console.error(lab.diagnostics()));
    const { site } = lab;
    const { data } = await lab.api.get('ConfigMap', pinned);
    const byAddress = JSON.stringify(data).replace(`${site.apiName}:6443`, `${lab.hosts[0].address}:6443`);
    await lab.api.patch('ConfigMap', pinned, { data: JSON.parse(byAddress) });
    const proxy = new KubeProxy(lab);
    await proxy.install(site.server);
    await proxy.untilInContact();

    const ownHosts = site.write('guard-hosts', readFileSync('/etc/hosts', 'utf8'));
    const under = ['unshare', '--mount', 'sh', '-c', 'mount -n --bind "$0" /etc/hosts && exec "$@"', ownHosts];
    const guard = await lab.startGuard({ config, under });
    const reports = () => guard.audit().filter(({ rule }) => rule === 'api-address');
    const writes = () =>
      readFileSync(site.path('audit.log'), 'utf8')
        .split('\n')
        .slice(0, -1)
        .map((line) => JSON.parse(line));
    const state = async () => ({
      copies: await Promise.all(
        ['kube-system/kube-proxy', 'kube-system/kubeadm-config', 'kube-public/cluster-info'].map(
          async (name) => (await lab.api.get('ConfigMap', name)).data,
        ),
      ),
      pods: (await proxy.pods()).map(({ metadata }) => metadata.uid),
    });
    const [before, earlier] = [await state(), writes().length];
    expect(reports()).toEqual([]);

    writeFileSync(ownHosts, '');
    await sleep(outageMs);
    await until('the guard to report it', () => reports().some(({ msg }) => report.test(msg)));

    const written = writes().slice(earlier);
    expect(written.filter((one) => !isBookkeeping(one)).map(({ verb, requestURI }) => `${verb} ${requestURI}`)).toEqual(
      [],
    );
    expect(written.map(({ objectRef }) => objectRef.resource)).toContain('leases');
    expect(await state()).toEqual(before);
    expect(await guard.replicas[0].ready()).toBe(true);
  },
);

test('a balancer that refuses only the guard is left alone, and one that refuses the nodes too is replaced', async ({
  expect,
  onTestFailed,
}) => {
  const lab = await startLab({ workers: 1, certSANs: ['old-lb.test'] });
  labs.push(lab);
  onTestFailed(() => console.error(lab.diagnostics()));
  const balancer = await lab.startBalancer({ name: 'old-lb.test' });
  const proxy = new KubeProxy(lab);
  await proxy.install(balancer.url);
  await proxy.untilInContact();
  // A pod that started within a second of the failure would count as a witness already.
  await sleep(1000);

  const ownHosts = lab.site.write(
    'guard-hosts',
    readFileSync('/etc/hosts', 'utf8').replace(/^\S+(?= old-lb.test)/m, '198.19.255.254'),
  );
  const under = ['unshare', '--mount', 'sh', '-c', 'mount -n --bind "$0" /etc/hosts && exec "$@"', ownHosts];
  const guard = await lab.startGuard({ config: { apiAddress: { failingFor: '1s' } }, under });
  const acted = () => guard.audit().flatMap(({ outcome, action }) => (outcome === 'acted' ? action : []));
  await until('a witness', () => acted().length > 0);
  await proxy.untilInContact();
  await sleep(outageMs);
  expect([acted(), await proxy.server()]).toEqual([['witness'], balancer.url]);

  await guard.kill();
  await balancer.stop();
  await guard.restart();
  await until('the repair', async () => (await proxy.server()) === lab.site.server, 60_000);
});
