// What a KubeadmControlPlane's new spec would do to the hosts that are made from it.
import { isIP } from 'node:net';
import { isBelow, lowestOf, versionOf } from '../../base/versions.ts';
import type { FindingBody } from '../../engine/rule.ts';
import type { KubeadmControlPlane } from '../../kube/objects/hosts.ts';
import type { ControlPlane } from '../../topology/host.ts';
import { LOSES_WRITES, losesWrites, runningVersions } from './releases.ts';
import type { Rollout } from './rollout.ts';

type Specs = NonNullable<Rollout['specs']>;

/** The etcd that kubeadm brings where none is pinned, from each Kubernetes release on. */
const BUNDLED_ETCD = [
  { from: '1.22.0', etcd: '3.5' },
  { from: '1.34.0', etcd: '3.6' },
  { from: '1.37.0', etcd: '3.7' },
];
const FIRST_UNKNOWN = '1.38.0';

/** What every member must run before an upgrade to each release. Stock kubeadm 1.33 is between those for 3.6. */
const ETCD_FLOORS: Record<string, { required: string; advised: string } | undefined> = {
  '3.6': { required: '3.5.20', advised: '3.5.26' },
  '3.7': { required: '3.6.11', advised: '3.6.11' },
};

/** Going back to the version of the Machines that a rollout has not replaced yet. */
export function isRevert(plane: ControlPlane, { before, after }: Specs): boolean {
  const [from, to] = [versionOf(before.spec.version), versionOf(after.spec.version)];
  if (!from || !to || to.compare(from) >= 0) return false;
  return runningVersions(plane).some((version) => versionOf(version)?.compare(to) === 0);
}

export function downgrade(plane: ControlPlane, { before, after }: Specs): FindingBody | undefined {
  const to = versionOf(after.spec.version);
  if (!to || before.spec.version === after.spec.version) return undefined;
  const running = lowestOf(runningVersions(plane)) ?? versionOf(before.status.version ?? before.spec.version);
  if (!running || !isBelow(to.version, `${running.major}.${running.minor}.0`)) return undefined;
  return {
    verdict: 'deny',
    message: `${after.spec.version} is a minor downgrade: every Machine runs v${running.version} or later, and an older API server may be unable to read what they stored.`,
    remedy: `Stay on v${running.major}.${running.minor}. To go back, restore an etcd snapshot from before the upgrade.`,
  };
}

export function etcdVersion(plane: ControlPlane, { before, after }: Specs): FindingBody | undefined {
  if (plane.external) return undefined;
  const [oldTag, tag] = [before, after].map((kcp) => clusterConfiguration(kcp).etcd.local.imageTag);
  const pin = 'spec.kubeadmConfigSpec.clusterConfiguration.etcd.local.imageTag';
  if (losesWrites(tag)) {
    return {
      verdict: 'deny',
      message: `etcd ${tag} ${LOSES_WRITES}.`,
      remedy: `Set ${pin} to 3.5.26-0 or later, or remove it.`,
    };
  }
  if (oldTag === tag && before.spec.version === after.spec.version) return undefined;
  const running = lowestOf(plane.members.map(({ version }) => version)) ?? versionOf(oldTag);
  const target = versionOf(tag ?? BUNDLED_ETCD.findLast(({ from }) => !isBelow(after.spec.version, from))?.etcd);
  if (!running || !target || target.minor === running.minor) return undefined;
  const release = `${target.major}.${target.minor}`;
  if (target.compare(running) < 0) {
    // A later Kubernetes than those known here may bring a later etcd.
    if (!tag && !isBelow(after.spec.version, FIRST_UNKNOWN)) return undefined;
    return {
      verdict: 'deny',
      message: `a member that runs etcd ${tag ?? `${release}, which kubeadm brings,`} cannot join members that run ${running.version}.`,
      remedy: `Set ${pin} to a ${running.major}.${running.minor} release.`,
    };
  }
  const message = `this brings etcd ${release} to a cluster with a member on ${running.version}.`;
  if (target.minor > running.minor + 1) {
    const remedy = `Roll out each minor release in turn, by setting ${pin}: ${running.major}.${running.minor + 1} is next.`;
    return { verdict: 'deny', message: `${message} etcd cannot skip a minor release.`, remedy };
  }
  const floors = ETCD_FLOORS[release];
  if (!floors || !isBelow(running.version, floors.advised)) return undefined;
  const remedy = `Roll out etcd ${floors.advised} or later first, by setting ${pin} to ${floors.advised}-0.`;
  if (isBelow(running.version, floors.required)) {
    return {
      verdict: 'deny',
      message: `${message} The upgrade breaks from releases before ${floors.required}.`,
      remedy,
    };
  }
  const risk = `Before ${floors.advised}, removed members can reappear in the upgrade.`;
  return { verdict: 'allow', warning: true, message: `${message} ${risk}`, remedy };
}

export function fixedAddress({ after }: Specs): FindingBody | undefined {
  const places = {
    'clusterConfiguration.apiServer.extraArgs advertise-address':
      clusterConfiguration(after).apiServer.extraArgs['advertise-address'],
    'joinConfiguration.controlPlane.localAPIEndpoint.advertiseAddress':
      after.spec.kubeadmConfigSpec.joinConfiguration.controlPlane.localAPIEndpoint.advertiseAddress,
  };
  // A template is filled in on each host, and the unspecified address stands for the host's own.
  const fixed = Object.entries(places).find(([, value = '']) => isIP(value) !== 0 && !/^[0.:]+$/.test(value));
  if (!fixed) return undefined;
  return {
    verdict: 'deny',
    message: `every new host would advertise ${fixed[1]} as its API server's address, so the \`kubernetes\` endpoints would lead to one address only.`,
    remedy: `Remove ${fixed[0]} from spec.kubeadmConfigSpec: kubeadm then uses each host's own address.`,
  };
}

/** A second voter raises quorum to two from the moment it is added, which is before it has started. */
export function growthFromOne({ plane, replicas }: Rollout, { after }: Specs): FindingBody | undefined {
  const learnerMode =
    clusterConfiguration(after).featureGates.EtcdLearnerMode ?? !isBelow(after.spec.version, '1.29.0');
  if (plane.external || learnerMode || (plane.voters.length || replicas.from) !== 1) return undefined;
  return {
    verdict: 'allow',
    warning: true,
    message: 'etcd grows from one member to two, and pauses writes until the second has started.',
    remedy: 'Set the kubeadm feature gate EtcdLearnerMode, so that the new member joins as a learner.',
  };
}

function clusterConfiguration({ spec }: KubeadmControlPlane): typeof spec.kubeadmConfigSpec.clusterConfiguration {
  return spec.kubeadmConfigSpec.clusterConfiguration;
}
