import { isDeepStrictEqual } from 'node:util';
import { compare } from '../base/text.ts';
import type { Phase, Selector, Webhook } from '../engine/installation/installation.ts';
import { cel, type Match } from '../kube/match.ts';
import type { Account } from './account.ts';
import { targetOf } from './address.ts';
import type { Identity } from './identity.ts';
import { selfTestMatch } from './self-test.ts';

const NAMESPACE_NAME = 'kubernetes.io/metadata.name';

type Term = NonNullable<Selector['matchExpressions']>[number];

export function clientConfigOf(phase: Phase, identity: Identity, namespace: string): Webhook['clientConfig'] {
  const caBundle = Buffer.from(identity.trusted.join('')).toString('base64');
  return { ...targetOf(identity.address, namespace, `/${identity.path}/${phase}`), caBundle };
}

/** One configuration's webhooks, with every default spelled out so that they equal what the API server stores. */
export function webhooksFor(
  phase: Phase,
  matches: readonly Match[],
  account: Account,
  clientConfig: Webhook['clientConfig'],
): Webhook[] {
  const notSelf = { name: 'not-the-guard', expression: `request.userInfo.username != ${cel(account.username)}` };
  const notHome = { key: NAMESPACE_NAME, operator: 'NotIn', values: [account.namespace] };
  const webhookFor = (match: Match, terms: Term[], conditions: Match['conditions'] = []): Webhook => {
    const only = match.namespaces && { key: NAMESPACE_NAME, operator: 'In', values: match.namespaces.toSorted() };
    return {
      name: `${match.name}.kube-interlock.dev`,
      clientConfig,
      rules: match.rules.map((rule) => ({ ...rule, scope: '*' })),
      failurePolicy: match.failClosed ? 'Fail' : 'Ignore',
      matchPolicy: 'Equivalent',
      namespaceSelector: { matchExpressions: only ? [...terms, only] : terms },
      objectSelector: match.withLabel ? { matchExpressions: [{ key: match.withLabel, operator: 'Exists' }] } : {},
      sideEffects: 'NoneOnDryRun',
      timeoutSeconds: 5,
      admissionReviewVersions: ['v1'],
      matchConditions: [...conditions, ...(match.conditions ?? [])],
      ...(phase === 'mutate' && { reinvocationPolicy: match.reinvoke ? 'IfNeeded' : 'Never' }),
    };
  };
  const wanted = matches.filter((match) => match.phase === phase && match.namespaces?.length !== 0);
  const byName = new Map(wanted.map((match) => [match.name, match]));
  const inOrder = [...byName.values()].sort((a, b) => compare(a.name, b.name));
  return [
    ...inOrder.map((match) => webhookFor(match, match.atHome ? [] : [notHome], [notSelf])),
    webhookFor(selfTestMatch(phase, account.namespace), []),
  ];
}

/** Keeps the namespace terms that someone else added. A platform such as AKS would only add them again. */
export function withForeignTerms(wanted: readonly Webhook[], found: readonly Webhook[]): Webhook[] {
  return wanted.map((webhook) => {
    const own = webhook.namespaceSelector?.matchExpressions ?? [];
    const selector = found.find(({ name }) => name === webhook.name)?.namespaceSelector;
    const isOwn = (term: Term): boolean =>
      (term.key === NAMESPACE_NAME && term.operator === 'In') || own.some((one) => isDeepStrictEqual(one, term));
    const foreign = selector?.matchExpressions?.filter((term) => !isOwn(term)) ?? [];
    return { ...webhook, namespaceSelector: { ...selector, matchExpressions: [...own, ...foreign] } };
  });
}

/** Compares the fields that the guard sets: a later Kubernetes may default others. The order of terms means nothing. */
export function sameWebhooks(wanted: readonly Webhook[], found: readonly Webhook[]): boolean {
  return wanted.length === found.length && wanted.every((webhook, index) => isSameWebhook(webhook, found[index]));
}

function isSameWebhook(wanted: Webhook, found: Webhook | undefined): boolean {
  const termsOf = (webhook: Webhook | undefined): Set<Term> => new Set(webhook?.namespaceSelector?.matchExpressions);
  return Object.keys(wanted).every((field) => {
    if (field === 'namespaceSelector') return isDeepStrictEqual(termsOf(wanted), termsOf(found));
    return isDeepStrictEqual(wanted[field], found?.[field]);
  });
}
