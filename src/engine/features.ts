// What follows from the list of features.
import * as z from 'zod';
import { compare } from '../base/text.ts';
import { type Config, type ConfigSchema, configSchemaFor, type RuleId, type Settings } from '../config/config.ts';
import { etcdctlReader } from '../etcd/etcdctl.ts';
import type { Match } from '../kube/match.ts';
import { mayBeServed, merged, type Query } from '../kube/query.ts';
import type { ClusterView } from '../kube/view.ts';
import type { SavedFormat } from '../saved/collector.ts';
import type { Feature } from './feature.ts';
import { guardEvidence } from './installation/evidence.ts';
import { activeRules, policyFor } from './policy.ts';
import type { Rule } from './rule.ts';

export type Features = readonly Feature[];

export function rulesOf(features: Features): Rule[] {
  return features.flatMap(({ rules }) => rules);
}

export function ruleIdsOf(features: Features): RuleId[] {
  return rulesOf(features).map(({ id }) => id);
}

export function configSchemaOf(features: Features): ConfigSchema {
  return configSchemaFor(
    ruleIdsOf(features),
    features.map(({ settings }) => settings ?? {}),
  );
}

export function savedFormatOf(features: Features): SavedFormat {
  const parts = features.flatMap(({ evidence = {} }) => Object.entries(evidence));
  return {
    evidence: z.object({ ...Object.fromEntries(parts), guard: guardEvidence }).partial(),
    newReader: etcdctlReader,
  };
}

/** Everything that the rules read of the guard's own cluster. */
export function watchesOf(features: Features, view: ClusterView, settings: Settings): Query[] {
  const wanted: Query[] = [
    { kind: 'CustomResourceDefinition' },
    { kind: 'Namespace' },
    { kind: 'Node' },
    ...features.flatMap((feature) => feature.watches?.(view, settings) ?? []),
  ];
  return merged(wanted).filter(({ kind }) => mayBeServed(view, kind));
}

/** The requests that the guard needs to see, in a stable order. */
export function matchesOf(features: Features, view: ClusterView, config: Config, now: number): Match[] {
  const policy = policyFor(view, config, now);
  const matches = [
    ...activeRules(rulesOf(features), policy).flatMap((rule) => rule.matches?.(view, config) ?? []),
    ...features.flatMap((feature) => feature.matches?.(view, policy, config) ?? []),
  ];
  return [...new Map(matches.map((match) => [`${match.phase}/${match.name}`, match])).values()]
    .filter(({ namespaces }) => namespaces?.length !== 0)
    .sort((a, b) => compare(a.name, b.name));
}
