import * as z from 'zod';
import { section } from './section.ts';
import { servingSettings } from './serving.ts';

/** A rule's stable name, such as `etcd-quorum`. */
export type RuleId = string;

/** From weakest to strongest. */
export const MODES = ['off', 'audit', 'warn', 'enforce'] as const;
export type Mode = (typeof MODES)[number];

/** The values of these sections, with durations in milliseconds. */
export type SettingsOf<Sections extends z.ZodRawShape> = z.output<z.ZodObject<Sections>>;

/** What a rule may know of the configuration: all but the modes. A feature's sections are read with `sectionReader`. */
export type Settings = SettingsOf<typeof servingSettings>;

export interface Config extends Settings {
  mode: Exclude<Mode, 'off'>;
  rules: Partial<Record<RuleId, Mode>>;
}

export type ConfigSchema = z.ZodType<Config>;

export function configSchemaFor(rules: readonly RuleId[], sections: readonly z.ZodRawShape[]): ConfigSchema {
  const schema: z.ZodType = section({
    mode: z.enum(MODES).exclude(['off']).default('enforce').describe('`audit`, `warn` or `enforce`.'),
    rules: section(Object.fromEntries(rules.map((id) => [id, z.enum(MODES).optional()]))).describe(
      'The mode of single rules, by id. A rule can also be `off`.',
    ),
    ...Object.fromEntries([...sections, servingSettings].flatMap((one) => Object.entries(one))),
  });
  return schema as ConfigSchema;
}

/** Reads one of a feature's sections. Only code that may import the reader can see the section, or its type. */
export function sectionReader<Sections extends z.ZodRawShape, Name extends keyof SettingsOf<Sections>>(
  _sections: Sections,
  name: Name,
): (settings: Settings) => SettingsOf<Sections>[Name] {
  return (settings) => (settings as unknown as SettingsOf<Sections>)[name];
}
