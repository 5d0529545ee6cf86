import type { FindingBody, Rule } from '../../../engine/rule.ts';
import { controlPlaneMatches, rolloutMatches } from '../matches.ts';
import { judgeHealth, judgeJoin } from '../rollout-health.ts';
import { downgrade, etcdVersion, fixedAddress, growthFromOne, isRevert } from '../rollout-spec.ts';
import { asWarning, type Rollout, rolloutOf } from '../rollout.ts';
import { missingShutdownDelay } from '../shutdown-delay.ts';

export const rolloutPreflight: Rule = {
  id: 'rollout-preflight',
  about: {
    summary: 'A control-plane rollout starts only on a healthy cluster, and only towards a spec that can work.',
    why: 'A rollout replaces every host, and cannot be taken back once the old ones are gone. KubeadmControlPlane does not compare data, refuse downgrades or know which etcd releases are unsafe.',
    gates:
      "A change to a KubeadmControlPlane or to a Cluster's topology that starts a rollout or scales down while the cluster is degraded or diverged; a minor downgrade; an unsafe etcd version; a fixed advertise-address. Scaling up, reverting a rollout and edits that replace no Machine pass. It warns if the new API servers would have no shutdown delay.",
    remedy: 'Repair the cluster first, or correct the field that the message names.',
  },
  matches: (view) => [...controlPlaneMatches(view), ...rolloutMatches(view)],
  judge(view, change, { now }) {
    const rollout = rolloutOf(view, change, now);
    const answers = rollout ? preflight(rollout, now) : [];
    // A refusal of what was accepted on the Cluster would only wedge the topology controller.
    const isAccepted = rollout?.edit.of === 'topology-controller';
    return answers.flatMap((answer) =>
      answer ? { rule: 'rollout-preflight', ...(isAccepted ? asWarning(answer) : answer) } : [],
    );
  },
};

function preflight(rollout: Rollout, now: number): (FindingBody | undefined)[] {
  const { plane, specs, replicas, triggers } = rollout;
  if (!specs || triggers.length === 0) {
    if (replicas.to < replicas.from) return [judgeHealth(rollout, now)];
    return [judgeJoin(rollout), specs && growthFromOne(rollout, specs), specs && asWarning(fixedAddress(specs))];
  }
  const flaws = [etcdVersion(plane, specs), fixedAddress(specs)];
  if (isRevert(plane, specs)) {
    // A revert may keep a flaw that the old hosts already have, but not bring a new one.
    const unchanged = { before: specs.before, after: specs.before };
    const old = [etcdVersion(plane, unchanged), fixedAddress(unchanged)].map((answer) => answer?.message);
    return [judgeJoin(rollout), ...flaws.map((flaw) => (old.includes(flaw?.message) ? asWarning(flaw) : flaw))];
  }
  return [
    downgrade(plane, specs),
    ...flaws,
    judgeHealth(rollout, now),
    growthFromOne(rollout, specs),
    missingShutdownDelay(rollout),
  ];
}
