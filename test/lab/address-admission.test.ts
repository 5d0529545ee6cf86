import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { base64, hasCondition, installClusterApi, startLab, until } from '../../lab/index.ts';
import { KubeProxy } from '../../lab/kube-proxy.ts';
import { registrations } from '../support/install.ts';
import { startLabForTest } from '../support/lab.ts';
import { addOpenShiftObject } from '../support/openshift.ts';

const GONE = 'https://gone.test:6443';
const configMap = (namespace, name, data) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { namespace, name },
  data,
});
const refused = (pattern) => ({ status: 403, message: expect.stringMatching(pattern) });

describe('holders and critical objects', () => {
  let lab, guard, proxy, config;
  beforeAll(async () => {
    lab = await startLab({ workers: 1, certSANs: ['cni-lb.test'] });
    proxy = new KubeProxy(lab);
    const protectedObjects = [
      { resource: 'secrets', namespace: 'default', name: 'precious' },
      { resource: 'clusterroles.rbac.authorization.k8s.io', name: 'precious' },
    ];
    config = { protectedObjects, apiAddress: { failingFor: '1s' } };
    guard = await lab.startGuard({ config, optional: ['workload-clusters', 'kubeconfig-repair'] });
  });
  afterAll(() => lab?.stop());
  beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(lab.diagnostics())));

  const findings = async (wanted) => {
    const { stdout } = await lab.interlock(['check', '-o', 'json']);
    return JSON.parse(stdout).findings.filter(({ rule, severity }) => rule === wanted && severity !== 'info');
  };
  const untilProtected = (kind, reference) =>
    until(
      `${reference} to be protected`,
      async () => (await lab.api.delete(kind, reference, { dryRun: true })).status === 403,
    );

  test('a write that cannot work is refused, and unrelated ConfigMaps never reach the guard', async () => {
    await lab.api.apply(proxy.configMap(lab.site.server));
    const write = (data) => lab.api.tryPatch('ConfigMap', 'kube-system/kube-proxy', { data });
    expect(await write(proxy.configMap(GONE).data)).toMatchObject(refused(/api-address.*no such host/));
    expect(await write({ 'kubeconfig.conf': 'clusters: [' })).toMatchObject(refused(/not valid YAML/));
    const etcd = `https://${lab.hosts[0].address}:2379`;
    expect(await write(proxy.configMap(etcd).data)).toMatchObject(refused(/cluster's CA/));

    const reviews = await guard.metric('kube_interlock_reviews_total');
    await lab.api.apply(configMap('kube-system', 'other', { a: '1' }), configMap('kube-system', 'other', { a: '2' }));
    await lab.api.apply(configMap('default', 'kube-proxy', { 'kubeconfig.conf': '[' }));
    await lab.api.patch('ConfigMap', 'kube-system/kube-proxy', { metadata: { labels: { a: 'b' } } });
    expect(await lab.api.delete('ConfigMap', 'kube-system/other')).toMatchObject({ ok: true });
    expect(await guard.metric('kube_interlock_reviews_total')).toBe(reviews);
  });

  test('the one host that a running consumer points at cannot be removed', async () => {
    const finding = async () => {
      const { stdout } = await lab.interlock(['can-remove', 'node/cp-1', '-o', 'json']);
      return JSON.parse(stdout).findings.find(({ rule }) => rule === 'api-address');
    };
    await lab.api.apply(proxy.configMap(lab.hosts[0].url));
    expect(await finding()).toMatchObject({ verdict: 'allow', warning: true });
    await proxy.install(lab.hosts[0].url);
    expect(await finding()).toMatchObject({
      verdict: 'deny',
      message: expect.stringContaining('configmap/kube-system/kube-proxy points at cp-1 alone'),
    });
    await proxy.remove();
    expect(await proxy.stored()).toBeUndefined();
  });

  test("kubeadm's ConfigMaps and the listed objects cannot be deleted, one by one or all at once", async () => {
    expect(await lab.api.delete('ConfigMap', 'kube-system/kubeadm-config')).toMatchObject(refused(/protected-object/));
    expect(await lab.api.request('DELETE', '/api/v1/namespaces/kube-public/configmaps')).toMatchObject(
      refused(/cluster-info/),
    );
    await lab.api.apply(
      { apiVersion: 'v1', kind: 'Secret', metadata: { namespace: 'default', name: 'precious' } },
      { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole', metadata: { name: 'precious' } },
    );
    expect(await lab.api.delete('Secret', 'default/precious')).toMatchObject(refused(/protectedObjects/));
    expect(await lab.api.delete('ClusterRole', 'precious')).toMatchObject(refused(/protectedObjects/));
  });

  test("OpenShift's bootstrap marker may become complete, and then neither go back nor go", async () => {
    const setStatus = (status) => lab.api.tryPatch('ConfigMap', 'kube-system/bootstrap', { data: { status } });
    await lab.api.apply(configMap('kube-system', 'bootstrap', { status: 'progressing' }));
    expect(await lab.api.delete('ConfigMap', 'kube-system/bootstrap', { dryRun: true })).toMatchObject({ ok: true });

    await addOpenShiftObject(lab, 'ClusterVersion', 'version');
    await untilProtected('ConfigMap', 'kube-system/bootstrap');
    expect(await setStatus('complete')).toMatchObject({ ok: true });
    expect(await setStatus('progressing')).toMatchObject(refused(/protected-object.*back from "complete"/));
    expect(await setStatus(null)).toMatchObject(refused(/protected-object/));
    await lab.api.patch('ConfigMap', 'kube-system/bootstrap', { data: { note: 'kept' } });
  });

  test("a broken APIService is diagnosed, and a live one's manifest is deleted in its own order, with a warning", async () => {
    await lab.deployAggregatedApi({ replicas: 1 });
    const apiService = (await lab.api.list('APIService')).find(({ spec }) => spec.service);
    const { namespace, name } = apiService.spec.service;
    const warns = async () =>
      (await lab.api.delete('Service', `${namespace}/${name}`, { dryRun: true })).warnings.length > 0;
    await until('a warning', warns);

    const setPort = (port) => lab.api.patch('APIService', apiService.metadata.name, { spec: { service: { port } } });
    const isAvailable = async () =>
      hasCondition(await lab.api.get('APIService', apiService.metadata.name), 'Available');
    await setPort(444);
    await until('it to be unavailable', async () => !(await isAvailable()));
    expect(await findings('apiservice-availability')).toMatchObject([
      { message: expect.stringContaining('has no port 444') },
    ]);
    await setPort(apiService.spec.service.port);
    await until('it to be available', isAvailable);
    await until('a warning', warns);

    const manifest = [
      { apiVersion: 'v1', kind: 'Service', metadata: { namespace, name } },
      { apiVersion: 'apps/v1', kind: 'Deployment', metadata: { namespace, name } },
      { apiVersion: 'apiregistration.k8s.io/v1', kind: 'APIService', metadata: { name: apiService.metadata.name } },
    ];
    const input = manifest.map((object) => JSON.stringify(object)).join('\n');
    expect(await lab.kubectl(['delete', '-f', '-'], { input })).toMatchObject({
      code: 0,
      stderr: expect.stringContaining('take down APIService'),
    });
    expect(await lab.api.get('Service', `${namespace}/${name}`)).toBeUndefined();
  });

  test("cluster-info's signatures are checked against the bootstrap tokens", async () => {
    const token = (secret) => ({
      apiVersion: 'v1',
      kind: 'Secret',
      type: 'bootstrap.kubernetes.io/token',
      metadata: { namespace: 'kube-system', name: 'bootstrap-token-abcdef' },
      data: { 'token-id': base64('abcdef'), 'token-secret': base64(secret), 'usage-bootstrap-signing': base64('true') },
    });
    await lab.api.apply(token('0123456789abcdef'));
    await until(
      'a signature',
      async () => (await lab.api.get('ConfigMap', 'kube-public/cluster-info')).data['jws-kubeconfig-abcdef'],
    );
    expect(await findings('api-address')).toEqual([]);

    lab.controllers.manager.pause();
    try {
      await lab.api.apply(token('fedcba9876543210'));
      expect(await findings('api-address')).toMatchObject([{ message: expect.stringContaining('signature') }]);
    } finally {
      lab.controllers.manager.resume();
    }
  });

  test("Cilium's DaemonSet and Calico's ConfigMap are repaired towards a declared address when theirs dies", async () => {
    const data = { KUBERNETES_SERVICE_HOST: 'cni-lb.test', KUBERNETES_SERVICE_PORT: '7443' };
    const labels = { 'k8s-app': 'cilium' };
    const container = (name) => ({
      name,
      image: 'idle',
      env: Object.entries(data).map(([name, value]) => ({ name, value })),
    });
    const spec = {
      containers: [container('agent')],
      initContainers: [container('config')],
      tolerations: [{ operator: 'Exists' }],
    };
    const cilium = {
      apiVersion: 'apps/v1',
      kind: 'DaemonSet',
      metadata: { namespace: 'kube-system', name: 'cilium' },
      spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
    };
    await expect(lab.api.apply(cilium)).rejects.toThrow(/api-address.*no such host/);

    const balancer = await lab.startBalancer({ name: 'cni-lb.test', port: 7443 });
    await until('the address to work', () => lab.api.apply(cilium).then(() => true));
    await lab.api.apply(configMap('kube-system', 'kubernetes-services-endpoint', data));
    const pods = () => lab.api.list('Pod', { namespace: 'kube-system', labelSelector: 'k8s-app=cilium' });
    await until('two pods', async () => (await pods()).filter((pod) => hasCondition(pod, 'Ready')).length === 2);
    await balancer.stop();
    // No kubelet here runs `exec`, so no host can be asked whether it is refused too.
    await until('the doubt', () => guard.audit().some(({ msg }) => msg.includes('fails from the nodes too')));

    guard.configure({ ...config, apiAddress: { ...config.apiAddress, server: lab.site.server } });
    onTestFinished(() => guard.configure(config));
    await until(
      "Calico's repair",
      async () => {
        const { data } = await lab.api.get('ConfigMap', 'kube-system/kubernetes-services-endpoint');
        return data.KUBERNETES_SERVICE_PORT === '6443';
      },
      60_000,
    );
    const ports = async () =>
      (await pods()).flatMap(({ spec }) => [...spec.containers, ...spec.initContainers].map(({ env }) => env[1].value));
    await expect.poll(ports, { timeout: 60_000 }).toEqual(['6443', '6443', '6443', '6443']);
  });

  test("in a pod whose Service address is dead from the start, it reaches the API by its node's address", async () => {
    const container = {
      name: 'repair',
      image: 'kube-interlock',
      args: ['repair'],
      env: [
        { name: 'KUBERNETES_SERVICE_HOST', value: lab.site.address() },
        { name: 'HOST_IP', valueFrom: { fieldRef: { fieldPath: 'status.hostIP' } } },
      ],
      securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } },
    };
    const securityContext = { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } };
    await lab.api.create({
      apiVersion: 'v1',
      kind: 'Pod',
      metadata: { namespace: 'kube-interlock', name: 'cold' },
      spec: {
        nodeName: 'cp-1',
        serviceAccountName: 'kube-interlock',
        restartPolicy: 'Never',
        securityContext,
        containers: [container],
      },
    });
    await until('it to end', async () =>
      /Succeeded|Failed/.test((await lab.api.get('Pod', 'kube-interlock/cold')).status.phase),
    );
    expect((await lab.kubectl(['logs', '-n', 'kube-interlock', 'cold'])).stdout).toBe('Nothing to repair.\n');
  });

  test('a workload cluster is repaired only towards a declared address, even when its Secret is stale', async () => {
    const workload = await startLabForTest({ workers: 0, certSANs: ['new-lb.test', 'dead-lb.test'] });
    const capi = await installClusterApi(workload, { management: lab, controllers: false });
    const workloadProxy = new KubeProxy(workload);
    await workloadProxy.install(GONE);
    const undeclared = await lab.interlock(['repair', '--yes', '--cluster', 'default/prod']);
    expect(undeclared).toMatchObject({ code: 1, stdout: expect.stringContaining('only towards a declared address') });
    expect(await workloadProxy.server()).toBe(GONE);

    const noExtraNames = { kubeadmConfigSpec: { clusterConfiguration: { apiServer: { certSANs: [] } } } };
    const annotations = {
      'kube-interlock.dev/override-reason': 'no rollout follows',
      'kube-interlock.dev/override-until': new Date(Date.now() + 600_000).toISOString(),
    };
    await lab.api.patch(capi.kinds.controlPlane, 'default/prod', { metadata: { annotations }, spec: noExtraNames });
    const move = { spec: { controlPlaneEndpoint: { host: 'new-lb.test' } } };
    await until("the Cluster's endpoint to be guarded", async () => {
      const path = `/apis/cluster.x-k8s.io/v1beta2/namespaces/default/clusters/prod?dryRun=All`;
      const answer = await lab.api.request('PATCH', path, {
        body: move,
        contentType: 'application/merge-patch+json',
      });
      return /api-address.*no longer cover/.test(answer.message);
    });

    const secret = async () =>
      Buffer.from((await lab.api.get('Secret', 'default/prod-kubeconfig')).data.value, 'base64').toString();
    const original = await secret();
    const point = (url) =>
      lab.api.tryPatch('Secret', 'default/prod-kubeconfig', {
        data: { value: base64(original.replace(workload.site.server, url)) },
      });
    expect(await point(GONE)).toMatchObject(refused(/no such host/));
    const dying = await workload.startBalancer({ name: 'dead-lb.test' });
    expect(await point(dying.url)).toMatchObject({ ok: true });
    await dying.stop();
    await guard.restart();

    const { url } = await workload.startBalancer({ name: 'new-lb.test' });
    await lab.api.patch(capi.kinds.cluster, 'default/prod', {
      metadata: { annotations: { 'kube-interlock.dev/api-address': url } },
    });
    await until(
      "the Secret's repair",
      async () => (await secret()) === original.replace(workload.site.server, url),
      60_000,
    );
    expect([await workloadProxy.server(), await workloadProxy.nodesInContact()]).toEqual([url, ['cp-1']]);
    expect((await workload.api.get('ConfigMap', 'kube-system/kubeadm-config')).data.ClusterConfiguration).toContain(
      'controlPlaneEndpoint: new-lb.test:6443',
    );
    expect((await workload.api.get('ConfigMap', 'kube-public/cluster-info')).data.kubeconfig).toContain(
      `server: ${url}`,
    );
    expect(JSON.stringify(guard.logs())).not.toContain(/client-key-data: (\S+)/.exec(original)[1]);

    // As by default.
    await lab.api.delete('ClusterRoleBinding', 'kube-interlock-workload-clusters');
    const forSecrets = async () =>
      (await registrations(lab)).flatMap(({ webhooks }) => webhooks).filter(({ name }) => name.includes('secrets'));
    await until('no webhook for the kubeconfig Secrets', async () => (await forSecrets()).length === 0);
    await lab.untilAdmissionSynced();
    expect(await point(GONE)).toMatchObject({ ok: true });
  });
});
