// What a KubeadmControlPlane's new spec would do to the hosts that are made from it.
import { isIP } from 'node:net';
import type { ControlPlane } from '../../topology/hosts.ts';
import type { Rollout } from './rollout.ts';
import { isBelow, lowestOf, versionOf } from '../../topology/versions.ts';
import { isKind } from '../../kube/kinds.ts';
import type { KubeadmControlPlane } from '../../kube/objects/hosts.ts';
import type { Answer } from './gate.ts';

type Specs = NonNullable<Rollout['specs']>;

/** Going back to the version of the Machines that a rollout has not replaced yet. */
export function isRevert(plane: ControlPlane, { before, after }: Specs): boolean {
  const [from, to] = [versionOf(before.spec.version), versionOf(after.spec.version)];
  if (!from || !to || to.compare(from) >= 0) return false;
  return runningVersions(plane).some((version) => versionOf(version)?.compare(to) === 0);
}

export function downgrade(plane: ControlPlane, { before, after }: Specs): Answer | undefined {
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

export function etcdVersion(plane: ControlPlane, { before, after }: Specs): Answer | undefined {
  if (plane.external) return undefined;
  const [oldTag, tag] = [before, after].map((kcp) => clusterConfiguration(kcp).etcd.local.imageTag);
  const pin = 'spec.kubeadmConfigSpec.clusterConfiguration.etcd.local.imageTag';
  if (isBelow(tag, '3.5.3') && !isBelow(tag, '3.5.0')) {
    return {
      verdict: 'deny',
      message: `etcd ${tag} can lose writes in silence after a crash, as can every release from 3.5.0 to 3.5.2.`,
      remedy: `Set ${pin} to 3.5.26-0 or later, or remove it.`,
    };
  }
  if (oldTag === tag && before.spec.version === after.spec.version) return undefined;
  const running = lowestOf(plane.members.map(({ version }) => version)) ?? versionOf(oldTag);
  // kubeadm brings etcd 3.6 from Kubernetes 1.34.
  const target = versionOf(tag ?? (isBelow(after.spec.version, '1.34.0') ? undefined : '3.6.0'));
  if (!running || !target) return undefined;
  if (tag && isBelow(tag, `${running.major}.${running.minor}.0`)) {
    return {
      verdict: 'deny',
      message: `a member that runs etcd ${tag} cannot join members that run ${running.version}.`,
      remedy: `Set ${pin} to a ${running.major}.${running.minor} release, or remove it.`,
    };
  }
  if (isBelow(target.version, '3.6.0') || !isBelow(running.version, '3.5.26')) return undefined;
  const message = `this brings etcd ${target.major}.${target.minor} to a cluster with a member on ${running.version}.`;
  const remedy = `Roll out etcd 3.5.26 or later first, by setting ${pin} to 3.5.26-0.`;
  return isBelow(running.version, '3.5.20')
    ? { verdict: 'deny', message: `${message} The upgrade breaks from releases before 3.5.20.`, remedy }
    : {
        verdict: 'allow',
        warning: true,
        message: `${message} Before 3.5.26, removed members can reappear in the upgrade.`,
        remedy,
      };
}

export function fixedAddress({ after }: Specs): Answer | undefined {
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
export function growthFromOne({ plane, replicas }: Rollout, { after }: Specs): Answer | undefined {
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

function runningVersions({ hosts }: ControlPlane): (string | undefined)[] {
  return hosts.map(({ machine, node }) =>
    machine && isKind(machine, 'Machine') ? machine.spec.version : node?.status.nodeInfo.kubeletVersion,
  );
}

function clusterConfiguration({ spec }: KubeadmControlPlane): typeof spec.kubeadmConfigSpec.clusterConfiguration {
  return spec.kubeadmConfigSpec.clusterConfiguration;
}
