import { type Features, ruleIdsOf, rulesOf } from '../../engine/features.ts';
import type { Rule } from '../../engine/rule.ts';
import { ruleNamed } from '../flags.ts';
import { type OutputFlags, print, printJson } from '../output.ts';
import { Screen } from '../text/screen.ts';

export type RuleDescription = { rule: string } & Rule['about'];

export function run([name]: string[], flags: OutputFlags, features: Features): Promise<number> {
  const rules = rulesOf(features);
  const id = name === undefined ? undefined : ruleNamed(name, ruleIdsOf(features));
  const rule = rules.find((one) => one.id === id);
  const asJson = ({ id, about }: Rule): RuleDescription => ({ rule: id, ...about });
  if (flags.output === 'json') printJson(rule ? asJson(rule) : { rules: rules.map(asJson) });
  else print(rule ? ruleText(new Screen(), rule) : listText(new Screen(), rules));
  return Promise.resolve(0);
}

function listText(screen: Screen, rules: readonly Rule[]): string[] {
  const width = Math.max(...rules.map(({ id }) => id.length)) + 2;
  return rules.flatMap(({ id, about }) => screen.wrap(about.summary, id.padEnd(width)));
}

function ruleText(screen: Screen, { id, about }: Rule): string[] {
  const sections = {
    Why: about.why,
    'What it gates': about.gates,
    'What check reports': about.reports,
    'What to do': about.remedy,
    Mode: `To change its mode, set rules.${id} to off, audit, warn or enforce in the configuration.`,
  };
  return [
    screen.paint('bold', id),
    ...screen.wrap(about.summary, '  '),
    ...Object.entries(sections).flatMap(([heading, text]) =>
      text ? ['', screen.paint('bold', heading), ...screen.remedy(text, '  ')] : [],
    ),
  ];
}
