import type SemVer from 'semver/classes/semver.js';
import { groupBy } from '../../../base/collections.ts';
import { listOf } from '../../../base/text.ts';
import { lowestOf, versionOf } from '../../../base/versions.ts';
import type { CheckContext, DiagnosisBody, FindingBody, Rule } from '../../../engine/rule.ts';
import { nameOf } from '../../../kube/objects/fields.ts';
import type { ClusterView } from '../../../kube/view.ts';
import type { ControlPlane } from '../../../topology/host.ts';
import { type ClusterRef, clusterRefOf, ownCluster } from '../../../topology/locate.ts';
import { clusterNameOf } from '../../../topology/ownership.ts';
import { inspect } from '../gate.ts';
import { controlPlaneMatches, rolloutMatches } from '../matches.ts';
import { apiServerVersions, runningVersions } from '../releases.ts';
import { asWarning, minorUpgradeOf, type Rollout, rolloutOf, WORKER_MACHINES } from '../rollout.ts';

const rule = 'version-skew';

interface Kubelet {
  name: string;
  object: string;
  version: SemVer;
}

export const versionSkew: Rule = {
  id: rule,
  about: {
    summary: 'Kubelets and API servers stay within the version skew that Kubernetes supports.',
    why: 'A kubelet that is newer than the API servers, or over three minor releases older, may fail to register or to run pods, often only after its next restart.',
    gates:
      "An upgrade of a KubeadmControlPlane or of a Cluster's topology that skips a minor release on some host, or leaves a kubelet too far behind.",
    reports: 'A kubelet outside the supported skew, and API servers more than one minor release apart.',
    remedy: 'Upgrade one minor release at a time: every API server first, and then the kubelets.',
  },
  matches: (view) => [...controlPlaneMatches(view), ...rolloutMatches(view)],
  judge(view, change, { now }) {
    const rollout = rolloutOf(view, change, now);
    const target = rollout && minorUpgradeOf(rollout);
    if (!rollout || !target) return [];
    const answers = [skippedRelease(rollout.plane, target), leftBehind(view, rollout, target)];
    // A refusal of what was accepted on the Cluster would only wedge the topology controller.
    const isAccepted = rollout.edit.of === 'topology-controller';
    return answers.flatMap((answer) => (answer ? { rule, ...(isAccepted ? asWarning(answer) : answer) } : []));
  },
  ...inspect(rule, reports),
};

/** KubeadmControlPlane compares the new version with its old spec, which no Machine need have taken yet. */
function skippedRelease(plane: ControlPlane, target: SemVer): FindingBody | undefined {
  const oldest = lowestOf(runningVersions(plane));
  if (oldest?.major !== target.major || target.minor <= oldest.minor + 1) return undefined;
  const next = `v${oldest.major}.${oldest.minor + 1}`;
  return {
    verdict: 'deny',
    message: `v${target.version} skips ${next}: a control-plane host still runs v${oldest.version}.`,
    remedy: `Let every control-plane host reach ${next} first.`,
  };
}

function leftBehind(management: ClusterView, { plane, specs }: Rollout, target: SemVer): FindingBody | undefined {
  const cluster = specs && clusterRefOf(management, specs.after);
  const hosts = new Set(plane.hosts.map(({ name }) => name));
  const old = kubeletsOf(plane, management, cluster).filter(
    ({ name, version }) => !hosts.has(name) && isTooOld(version, target),
  );
  if (old.length > 0) {
    return {
      verdict: 'deny',
      message: `API servers on v${target.version} do not support the kubelet of ${describe(old)}.`,
      remedy: 'Upgrade those Nodes first, as far as the version that the control plane has now.',
    };
  }
  const gap = management.gaps.find(({ what }) => what === WORKER_MACHINES);
  if (!gap) return undefined;
  const message = `the workers' versions were not checked against v${target.version}: ${gap.cause}.`;
  return { verdict: 'allow', warning: true, message, remedy: gap.remedy };
}

function reports(plane: ControlPlane, { workload }: CheckContext): DiagnosisBody[] {
  const servers = apiServerVersions(plane);
  const known = servers.filter((version) => version !== undefined).sort((a, b) => a.compare(b));
  const [oldest, newest] = [known[0], known.at(-1)];
  if (!oldest || !newest) return [];
  const hosts = new Set(plane.hosts.map(({ name }) => name));
  const kubelets = kubeletsOf(plane, workload?.management ?? plane.view, workload ?? ownCluster(plane.view));
  // A host's own kubelet is upgraded with its API server, before the other hosts' are.
  const isAhead = ({ name, version }: Kubelet): boolean =>
    hosts.has(name) ? known.length === servers.length && version.minor > newest.minor : version.minor > oldest.minor;
  const found = [
    ...skewed(
      kubelets.filter(isAhead),
      `newer than an API server (v${oldest.version})`,
      'Upgrade every control-plane host, or put the kubelet back. Hold its package, so that a system upgrade leaves it alone.',
    ),
    ...skewed(
      kubelets.filter(({ version }) => isTooOld(version, newest)),
      `too old for an API server (v${newest.version})`,
      'Drain and upgrade those Nodes, or replace them, before the control plane is upgraded again.',
    ),
  ];
  if (newest.minor > oldest.minor + 1) {
    found.push({
      severity: 'warning',
      object: 'service/default/kubernetes',
      message: `the API servers run from v${oldest.version} to v${newest.version}, and may differ by one minor release only.`,
      remedy: 'Upgrade the oldest host, one minor release at a time.',
    });
  }
  return found;
}

/** One finding for each minor release: a whole pool of Nodes is usually on the same. */
function skewed(kubelets: readonly Kubelet[], fault: string, remedy: string): DiagnosisBody[] {
  return [...groupBy(kubelets, ({ version }) => version.minor).values()].map((alike) => ({
    severity: 'warning',
    object: alike.map(({ object }) => object).sort()[0] ?? '',
    message: `the kubelet of ${describe(alike)} is ${fault}, which Kubernetes does not support.`,
    remedy,
  }));
}

/** Before 1.25, a kubelet could be only two minor releases behind. */
function isTooOld(kubelet: SemVer, server: SemVer): boolean {
  return server.minor - kubelet.minor > (kubelet.minor < 25 ? 2 : 3);
}

/** A Machine stands in for its Node: of a workload cluster, and during a review, only the hosts' Nodes are read. */
function kubeletsOf({ view }: ControlPlane, management: ClusterView, cluster: ClusterRef | undefined): Kubelet[] {
  const ofNodes = view.list('Node').map((node) => ({
    name: node.metadata.name,
    object: nameOf(node),
    version: versionOf(node.status.nodeInfo.kubeletVersion),
  }));
  const ofMachines = (cluster ? management.list('Machine', cluster.namespace) : [])
    .filter((machine) => clusterNameOf(machine) === cluster?.name && !machine.metadata.deletionTimestamp)
    .filter(({ status }) => status.nodeRef && !view.get('Node', '', status.nodeRef.name))
    .map((machine) => ({
      name: machine.status.nodeRef?.name ?? '',
      object: nameOf(machine),
      version: versionOf(machine.spec.version),
    }));
  // A build from source calls itself v0.0.0.
  return [...ofNodes, ...ofMachines].filter((kubelet): kubelet is Kubelet => kubelet.version?.major === 1);
}

function describe(kubelets: readonly Kubelet[]): string {
  return listOf(kubelets.map(({ name, version }) => `${name} (v${version.version})`));
}
