import { formatDuration } from '../../base/duration.ts';
import { compare, shellWord } from '../../base/text.ts';
import type { RuleId } from '../../config/config.ts';
import { KIND_NAMES } from '../../kube/kinds.ts';
import { GUARD_NAME, OVERRIDE_REASON, OVERRIDE_UNTIL } from '../../kube/marks.ts';
import { type KubeObject, nameOf } from '../../kube/objects/fields.ts';
import type { ClusterView } from '../../kube/view.ts';
import type { Features } from '../features.ts';
import { overrideOn } from '../override.ts';
import type { Context, Diagnosis, Severity } from '../rule.ts';
import { type GuardEvidence, registrationState } from './evidence.ts';
import { checkMarks } from './marks.ts';

const REGISTRATION = `validatingwebhookconfiguration/${GUARD_NAME}`;
/** A certificate is renewed with a third of its life left, by the guard as by cert-manager. */
const OVERDUE_SHARE = 1 / 4;
const EXPIRING_MS = 7 * 24 * 3_600_000;

const INSTALL = [
  'Install it in audit mode first, which records what it would do and changes nothing. From its package or repository:',
  `helm install ${GUARD_NAME} manifests/chart --namespace ${GUARD_NAME} --create-namespace --set image.repository="$IMAGE" --set config.mode=audit`,
].join('\n');

/** The guard's own installation, and what it holds or lets through right now. */
export function checkGuard(features: Features, view: ClusterView, context: Context): Diagnosis[] {
  const evidence = guardEvidenceIn(view);
  return [
    ...(evidence ? installation(evidence, context) : []),
    ...features.flatMap((feature) => feature.checkInstallation?.(view, context) ?? []),
    ...holds(features, view, context),
    ...overrides(view, context),
    ...checkMarks(
      view,
      context.now,
      features.flatMap((feature) => feature.labelKeys?.(context.settings) ?? []),
    ),
  ];
}

/** False once something shows that no guard enforces this rule. */
export function mayEnforce(view: ClusterView, rule: RuleId): boolean {
  const evidence = guardEvidenceIn(view);
  if (!evidence) return true;
  const { validate, leader } = evidence;
  if (validate !== 'filled') return false;
  if (!leader) return true;
  const mode = leader.modes?.[rule] ?? 'enforce';
  return leader.alive && leader.selfTest !== 'failed' && mode === 'enforce';
}

/** A cluster that was saved without `dump` shows the registration, but not whether anything answers it. */
export function guardEvidenceIn(view: ClusterView): GuardEvidence | undefined {
  if (view.evidence.guard) return view.evidence.guard;
  const stateOf = (kind: `${'Validating' | 'Mutating'}WebhookConfiguration`): GuardEvidence['validate'] =>
    registrationState(view.get(kind, '', GUARD_NAME));
  if (!view.saved || !view.covers('ValidatingWebhookConfiguration')) return undefined;
  const validate = stateOf('ValidatingWebhookConfiguration');
  const mutate = view.covers('MutatingWebhookConfiguration') ? stateOf('MutatingWebhookConfiguration') : validate;
  return { namespace: GUARD_NAME, validate, mutate };
}

function installation({ namespace, validate, mutate, leader }: GuardEvidence, context: Context): Diagnosis[] {
  const logs = `kubectl logs -n ${shellWord(namespace)} -l app.kubernetes.io/name=${GUARD_NAME}`;
  const one = (severity: Severity, message: string, remedy: string): Diagnosis[] => [
    { rule: 'guard', severity, object: REGISTRATION, message, remedy },
  ];
  if (validate === 'missing' && mutate === 'missing') {
    const message = 'the guard is not installed, so nothing gates drains or removals.';
    return one('info', message, INSTALL);
  }
  if (validate === 'missing' || mutate === 'missing') {
    const message = `the guard's ${validate === 'missing' ? 'validating' : 'mutating'} webhook configuration is missing.`;
    return one('warning', message, 'Apply its chart or manifests again, with the settings that it has now.');
  }
  if (validate === 'empty' || mutate === 'empty') {
    return one('warning', 'the guard is installed, but has not registered its webhooks.', `See why:\n${logs}`);
  }
  if (!leader) return [];
  if (!leader.alive) {
    const message =
      'the guard is registered, but no replica is renewing its Lease. While none runs, only its budget over the hosts refuses anything.';
    return one('warning', message, `Get it running again, or remove it with "kubectl interlock uninstall":\n${logs}`);
  }
  const left = Date.parse(leader.certificateExpires ?? '') - context.now;
  const renew = `Renew a supplied certificate. If the guard makes its own, see why it has not:\n${logs}`;
  const bypassed = 'the guard is running, but its self-test does not reach it: requests are admitted unchecked.';
  const reach = `Check that API servers can reach its port, and that it accepts them as callers:\n${logs}`;
  const expiring = left < Math.min(EXPIRING_MS, context.settings.certificate.lifetime * OVERDUE_SHARE);
  const expiry = left > 0 ? `expires in ${formatDuration(left)}` : `expired ${formatDuration(-left)} ago`;
  return [
    ...(leader.selfTest === 'failed' ? one('error', bypassed, reach) : []),
    ...(expiring ? one(left > 0 ? 'warning' : 'error', `the guard's certificate ${expiry}.`, renew) : []),
  ];
}

/** A hold ends by itself, but only while a guard runs. */
function holds(features: Features, view: ClusterView, context: Context): Diagnosis[] {
  const guard = view.evidence.guard;
  const abandoned = guard !== undefined && (guard.leader?.alive === false || guard.validate === 'missing');
  return features
    .flatMap((feature) => feature.holds?.(view, context) ?? [])
    .filter(({ routine }) => abandoned || !routine)
    .map(({ object, what }): Diagnosis => ({
      rule: 'guard',
      severity: abandoned ? 'warning' : 'info',
      object: nameOf(object),
      message: abandoned ? `${what}, and no guard is running to release it.` : `${what}.`,
      remedy: abandoned
        ? 'Start the guard, or release everything that it holds:\nkubectl interlock uninstall'
        : 'The guard releases it by itself. To see why it is held:\nkubectl interlock audit',
    }))
    .sort((a, b) => compare(a.object, b.object));
}

export function overrides(view: ClusterView, { now }: Context): Diagnosis[] {
  const found: Diagnosis[] = [];
  for (const object of KIND_NAMES.flatMap((kind): KubeObject[] => view.list(kind))) {
    const override = overrideOn(object, now);
    if (!override) continue;
    const { namespace, name } = object.metadata;
    const target = [object.kind.toLowerCase(), name, ...(namespace ? ['-n', namespace] : [])].map(shellWord);
    const left = formatDuration(Date.parse(override.until) - now);
    const message = `an override lets it past every rule for another ${left}: ${override.reason}`;
    const remedy = `To end it early:\nkubectl annotate ${target.join(' ')} ${OVERRIDE_REASON}- ${OVERRIDE_UNTIL}-`;
    found.push({ rule: 'guard', severity: 'info', object: nameOf(object), message, remedy });
  }
  return found.sort((a, b) => compare(a.object, b.object));
}
