import { isNodeLocal, normalUrl } from '../../base/address.ts';
import { formatDuration } from '../../base/duration.ts';
import { causeOf, InputError } from '../../base/errors.ts';
import { shellWord } from '../../base/text.ts';
import { hostnameOf } from '../../base/urls.ts';
import { sleep } from '../../base/waiting.ts';
import type { Features } from '../../engine/features.ts';
import { replicasIn } from '../../features/control-plane/guard-pods/wanted.ts';
import { isServing } from '../../features/control-plane/health.ts';
import {
  createInstaller,
  deleteInstaller,
  installerState,
  STATIC_HELPER,
  type StaticHelperTask,
} from '../../features/control-plane/retirement/helper-pod.ts';
import { graceOf, heirsOf } from '../../features/control-plane/retirement/next-step.ts';
import {
  markRetired,
  type Retired,
  retiredOf,
  unmarkRetired,
} from '../../features/control-plane/retirement/retired.ts';
import { UNSERVED_MS } from '../../features/control-plane/retirement/static-helper.ts';
import { TURN, TURN_SECONDS } from '../../features/control-plane/turns.ts';
import { getObject } from '../../kube/api/get.ts';
import { reserve, unreserve } from '../../kube/reservation.ts';
import { declaredEndpointOf, hasMovableManifests } from '../../topology/distributions/kubeadm.ts';
import type { Removal } from '../../topology/removal.ts';
import { durationFlag } from '../flags.ts';
import { JobFailure, type JobFlags, type JobResult, type NodeJob, runNodeJob } from '../node-job.ts';
import { askRemoval } from '../removal.ts';

interface Flags extends JobFlags {
  for: string;
  image?: string;
}

const LONGEST_MS = 24 * 3_600_000;
/** A kubelet reads its folder of manifests at least every 20 s. */
const INSTALL_AGAIN_MS = 30_000;
const VIP_LEASE = { namespace: 'kube-system', name: 'plndr-cp-lock' };

export function run(args: string[], flags: Flags, features: Features): Promise<number> {
  const forMs = durationFlag('--for', flags.for);
  if (forMs <= 0 || forMs > LONGEST_MS)
    throw new InputError(`--for must be more than 0 and at most 24h, not ${flags.for}`);
  return runNodeJob(args, flags, features, (job) => retire(job, forMs, flags.image));
}

async function retire(job: NodeJob, forMs: number, askedImage: string | undefined): Promise<JobResult> {
  const { cluster, node, objects } = job;
  const { name } = node.metadata;
  const first = await job.host();
  if (!first) {
    await job.waitFor(() => objection(job));
    return { message: `${name} may go down: it is not a control-plane host.` };
  }
  const image =
    askedImage ?? cluster.config.controlPlane.helperImage ?? replicasIn(objects)[0]?.spec.containers[0]?.image;
  if (!image && hasMovableManifests(objects))
    throw new InputError("no guard runs here to take the helper's image from. Pass --image, with this product's image");

  const address = retiredOf(node)?.address ?? (await servedAddress(job, first));
  const retired = (): Retired => ({ until: new Date(cluster.now() + forMs).toISOString(), address });
  await job.waitFor(async () => (await objection(job)) ?? takeTurn(job, retired()));
  try {
    const removal = (await job.host()) ?? first;
    const task = taskFor(removal, address);
    if (!image || !hasMovableManifests(objects) || task.peers.length === 0) {
      const why = task.peers.length === 0 ? 'no other one is serving' : 'only those of kubeadm can be stopped';
      return { message: `${name} may go down, and is cordoned. Its API server still runs: ${why}.` };
    }
    await stop(job, task, image);
    await settle(job, graceOf(first.host, cluster.config), address);
    await job.waitFor(() => objection(job));
    const { host } = (await job.host()) ?? removal;
    if (host.apiServer?.inRotation) throw new JobFailure(`the API server of ${name} came back. ${helperLogs(name)}`);
    const { until } = retiredOf(host.node) ?? {};
    return { until, message: `${name} may go down. Its API server starts again after a reboot, or at ${until}.` };
  } catch (error) {
    throw await undo(job, error);
  }
}

/** What `can-remove` has against it. */
async function objection({ cluster, target }: NodeJob): Promise<string | undefined> {
  const { verdict, findings } = await askRemoval(cluster, target);
  const [worst] = findings;
  return verdict === 'allow' ? undefined : `${worst?.rule}: ${worst?.message}\n${worst?.remedy ?? ''}`.trim();
}

/** By the webhook's own reservation, which then passes to the cordon. */
async function takeTurn(job: NodeJob, retired: Retired): Promise<string | undefined> {
  const { cluster, target } = job;
  const claim = { ...TURN, holder: target.name, seconds: TURN_SECONDS };
  const turn = await reserve(cluster, claim, AbortSignal.timeout(TURN_SECONDS * 1000));
  if (!turn.won) return `control-plane-budget: the removal of ${turn.holder} was admitted a moment ago.`;
  try {
    // Another host may have been cordoned since the last answer.
    return (await objection(job)) ?? void (await markRetired(cluster.client, target.name, retired));
  } finally {
    await unreserve(cluster, turn.lease);
  }
}

function taskFor(removal: Removal, address: string | undefined): StaticHelperTask {
  const { plane, host } = removal;
  const others = plane.hosts.filter((other) => other !== host && isServing(plane, other));
  return {
    node: host.name,
    peers: others.flatMap(({ apiServer }) => apiServer?.url ?? []),
    // Only a member that runs as a pod keeps its client certificate where the helper looks.
    member: host.etcdPod && host.member?.clientUrls[0],
    heirs: heirsOf(removal).flatMap(({ member }) => member?.clientUrls[0] ?? []),
    address,
  };
}

async function stop(job: NodeJob, task: StaticHelperTask, image: string): Promise<void> {
  const { client, config } = job.cluster;
  const { node } = task;
  let installedAt = -Infinity;
  await job.waitFor(async () => {
    if (!(await job.host())?.host.apiServer?.inRotation) return void (await deleteInstaller(client, node));
    const { phase, said } = (await installerState(client, node)) ?? {};
    if (phase === 'Failed' && installedAt > 0) throw new JobFailure(`the helper could not be installed: ${said}`);
    // One that has ended may be from before a reboot.
    if (phase !== 'Pending' && phase !== 'Running' && performance.now() - installedAt > INSTALL_AGAIN_MS) {
      await deleteInstaller(client, node);
      await createInstaller(client, task, image);
      installedAt = performance.now();
    }
    const status = `the API server of ${node} is still in rotation${said ? `: ${said}` : ''}`;
    return `${status}\n${helperLogs(node)}`;
  }, config.controlPlane.helperTimeout);
}

/** Gives clients the time to move, and then sees another host serve the cluster's address. */
async function settle(job: NodeJob, graceMs: number, address: string | undefined): Promise<void> {
  job.progress.show(`giving the clients of ${job.target.name} ${formatDuration(graceMs)} to move`);
  await sleep(graceMs);
  if (address === undefined) return;
  try {
    await job.waitFor(() => faultOf(job, address), Math.max(0, UNSERVED_MS - graceMs));
  } catch (error) {
    const lease = await getObject(job.cluster.client, 'Lease', VIP_LEASE).catch(() => undefined);
    const holder = lease?.spec.holderIdentity;
    const vip = holder ? ` ${holder} holds the virtual IP, by the Lease ${VIP_LEASE.namespace}/${VIP_LEASE.name}.` : '';
    throw new JobFailure(`no other host serves ${address}: ${causeOf(error)}.${vip}`);
  }
}

/** The address that the cluster's clients use, if it answers from here and is not this host's own. */
async function servedAddress(job: NodeJob, { plane, host }: Removal): Promise<string | undefined> {
  const inKubeconfig = normalUrl(job.cluster.client.kubeConfig.getCurrentCluster()?.server ?? '');
  for (const url of [declaredEndpointOf(plane.view), inKubeconfig]) {
    if (url === undefined || isNodeLocal(url) || host.addresses.includes(hostnameOf(url))) continue;
    if ((await faultOf(job, url)) === undefined) return url;
  }
  return undefined;
}

function faultOf({ cluster }: NodeJob, server: string): Promise<string | undefined> {
  return cluster.client.text('/readyz', { server, timeoutMs: 3000 }).then(() => undefined, causeOf);
}

/** The Node stays cordoned, since it may have been drained. */
async function undo({ cluster: { client }, target: { name } }: NodeJob, error: unknown): Promise<JobFailure> {
  const outcome = await Promise.all([unmarkRetired(client, name), deleteInstaller(client, name)]).then(
    () => `${name} is not retired, and starts its API server again if that had stopped.`,
    (failure: unknown) => `The retirement could not be taken back: ${causeOf(failure)}.`,
  );
  const next = `Do not take the host down. To wait until it is whole, and uncordon it:\nkubectl interlock restore node/${shellWord(name)}`;
  return new JobFailure(`${causeOf(error)}\n${outcome} ${next}`);
}

function helperLogs(node: string): string {
  return `The helper's log says why:\nkubectl logs -n kube-system ${shellWord(`${STATIC_HELPER}-${node}`)}`;
}
