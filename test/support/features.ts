// The product as its own list of features makes it.
import { parseConfig as parseWith } from '../../src/config/load.ts';
import { configSchemaOf, ruleIdsOf, rulesOf, savedFormatOf } from '../../src/engine/features.ts';
import { FEATURES } from '../../src/features/index.ts';
import { loadSaved as loadWith } from '../../src/saved/load.ts';

export const RULES = rulesOf(FEATURES);
export const RULE_IDS = ruleIdsOf(FEATURES);
export const configSchema = configSchemaOf(FEATURES);
export const evidenceSchema = savedFormatOf(FEATURES).evidence;
export const parseConfig = (text, file) => parseWith(configSchema, text, file);
export const loadSaved = (dir, note) => loadWith(dir, savedFormatOf(FEATURES), note);
