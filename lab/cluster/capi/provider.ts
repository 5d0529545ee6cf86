// An infrastructure provider, in which a LabMachine is one of the lab's hosts. It serves the management cluster, and
// the workload cluster too once `clusterctl move` has put the objects there.
import type { V1Secret } from '@kubernetes/client-node';
import { existsSync, readFileSync } from 'node:fs';
import type { Api } from '../../api.ts';
import { referenceTo } from '../../resources.ts';
import { messageOf, repeat, until } from '../../wait.ts';
import { Admin } from '../admin.ts';
import { Host } from '../host.ts';
import { CONTROL_PLANE_POOL, type HostName, INSIDE, WORKER_NAMES } from '../layout.ts';
import { bootMachine, destroyMachine } from './machine-host.ts';
import { CONTROL_PLANE_LABEL, KINDS, type Machine, NAMESPACE, REFERENCE } from './objects.ts';

interface Infrastructure {
  metadata: {
    name: string;
    uid: string;
    deletionTimestamp?: string;
    finalizers?: string[];
    annotations?: { host?: HostName };
    ownerReferences?: { kind: string; name: string }[];
  };
  spec: { providerID?: string };
  status?: object;
}

const PROVISIONED = { initialization: { provisioned: true } };
/** Longest unused first, so that a new Machine never has the name of the one that it replaces. */
const pool: HostName[] = [...CONTROL_PLANE_POOL, ...WORKER_NAMES];
const taken = new Set<HostName>();
/** The UIDs of the LabMachines that are being worked on. */
const busy = new Set<string>();

async function reconcileAll(api: Api): Promise<void> {
  const cluster = await api.get<{ spec: { paused?: boolean } }>(KINDS.cluster, REFERENCE);
  if (!cluster || cluster.spec.paused) return;
  const labCluster = await api.get<Infrastructure>(KINDS.labCluster, REFERENCE);
  if (labCluster && !labCluster.status) {
    await api.patch(KINDS.labCluster, REFERENCE, { status: PROVISIONED }, { subresource: 'status' });
  }
  for (const labMachine of await api.list<Infrastructure>(KINDS.labMachine, { namespace: NAMESPACE })) {
    const { uid } = labMachine.metadata;
    if (busy.has(uid)) continue;
    busy.add(uid);
    reconcile(api, labMachine)
      .catch(log)
      .finally(() => busy.delete(uid));
  }
}

async function reconcile(api: Api, labMachine: Infrastructure): Promise<void> {
  const { metadata, spec, status } = labMachine;
  const reference = referenceTo(labMachine);
  const name = metadata.annotations?.host;
  if (!name) return metadata.deletionTimestamp ? undefined : provision(api, labMachine);
  const host = new Host(name);
  if (metadata.deletionTimestamp) {
    await destroyMachine(host);
    await api.patch(KINDS.labMachine, reference, { metadata: { finalizers: null } });
    taken.delete(name);
    log(`${name} is powered off and gone`);
  } else if (spec.providerID && !status) {
    const addresses = [{ type: 'InternalIP', address: host.address }];
    await api.patch(KINDS.labMachine, reference, { status: { ...PROVISIONED, addresses } }, { subresource: 'status' });
  }
}

async function provision(api: Api, labMachine: Infrastructure): Promise<void> {
  const owner = labMachine.metadata.ownerReferences?.find(({ kind }) => kind === 'Machine');
  const machine = owner && (await api.get<Machine>(KINDS.machine, `${NAMESPACE}/${owner.name}`));
  const secretName = machine?.spec.bootstrap.dataSecretName;
  if (!machine || !secretName) return;
  const secret = await api.get<V1Secret>('Secret', `${NAMESPACE}/${secretName}`);

  const host = takeHost(CONTROL_PLANE_LABEL in machine.metadata.labels ? 'cp-' : 'w-');
  const patch = async (body: object): Promise<void> => {
    await until(
      'the LabMachine to be patched',
      () => api.patch(KINDS.labMachine, referenceTo(labMachine), body),
      120_000,
    );
  };
  await patch({ metadata: { finalizers: ['lab.example/host'], annotations: { host: host.name } } });
  log(`${machine.metadata.name} is ${host.name}`);
  await forgetNode(host);
  const providerId = `lab://${labMachine.metadata.name}`;
  await bootMachine(host, machine.spec.version, atob(secret?.data?.value ?? ''), providerId);
  await patch({ spec: { providerID: providerId } });
  log(`${host.name} has joined`);
}

/** An unguarded rollout can leave a Node behind, whose provider id the next host of that name could not change. */
async function forgetNode({ name }: Host): Promise<void> {
  if (!existsSync(INSIDE.kubeconfig)) return;
  // A cluster's first host has no API to ask.
  await new Admin(INSIDE.kubeconfig)
    .kubectl(['delete', 'node', name, '--ignore-not-found'], { timeoutMs: 5000 })
    .catch(log);
}

function takeHost(prefix: string): Host {
  const name = pool.find((candidate) => candidate.startsWith(prefix) && !taken.has(candidate));
  if (!name) throw new Error('Every host is in use.');
  pool.push(...pool.splice(pool.indexOf(name), 1));
  taken.add(name);
  return new Host(name);
}

let lastLogged = '';

function log(what: unknown): void {
  if (messageOf(what) === lastLogged) return;
  lastLogged = messageOf(what);
  console.log(new Date().toISOString().slice(11, 19), lastLogged);
}

/** By the text of their kubeconfigs: each test file makes a workload cluster of its own. */
const clients = new Map<string, Api>();

async function visit(kubeconfig: string): Promise<void> {
  if (!existsSync(kubeconfig)) return;
  const text = readFileSync(kubeconfig, 'utf8');
  const api = clients.get(text) ?? new Admin(kubeconfig).api;
  clients.set(text, api);
  await reconcileAll(api);
}

for (const kubeconfig of [INSIDE.managementKubeconfig, INSIDE.kubeconfig]) {
  repeat(1000, new AbortController().signal, () => visit(kubeconfig), log);
}
