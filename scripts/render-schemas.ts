// Generates schemas/ from the source. With --check, changes nothing and fails if any file is stale.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import type { SourceFile } from 'typescript';
import { buildGenerator, programFromConfig } from 'typescript-json-schema';
import * as z from 'zod';
import { REPOSITORY } from '../lab/paths.ts';
import { configSchemaOf } from '../src/engine/features.ts';
import { FEATURES } from '../src/features/index.ts';
import { updateFiles } from './update-files.ts';

const SCHEMAS = join(REPOSITORY, 'schemas');
const OUTPUT_TYPES = join(REPOSITORY, 'scripts', 'output-types.ts');

function configSchema(): object {
  const schema = configSchemaOf(FEATURES).describe('The configuration of kube-interlock.');
  return z.toJSONSchema(schema, { target: 'draft-7', io: 'input' });
}

/** By name: the type CanRemoveOutput gives can-remove. */
function outputSchemas(): [string, object][] {
  const program = programFromConfig(join(REPOSITORY, 'tsconfig.json'), [OUTPUT_TYPES]);
  // Objects stay open, because a later release may add fields. `npm run typecheck` reports the errors.
  const settings = { required: true, strictNullChecks: true, ref: false, ignoreErrors: true };
  // The generator would resolve every type in every file that it is shown, the libraries' included.
  const getSourceFiles = (): SourceFile[] =>
    program.getSourceFiles().filter(({ fileName }) => fileName === OUTPUT_TYPES);
  const generator = buildGenerator({ ...program, getSourceFiles }, settings);
  if (!generator) throw new Error(`${OUTPUT_TYPES} could not be read.`);
  const nameOf = (type: string): string =>
    type
      .replace(/Output$/, '')
      .replace(/\B[A-Z]/g, '-$&')
      .toLowerCase();
  return generator.getSymbols().map(({ name, symbol }) => {
    const description = symbol.getDocumentationComment(undefined)[0]?.text;
    return [nameOf(name), { ...generator.getSchemaForSymbol(name), description }];
  });
}

const { check = false } = parseArgs({ options: { check: { type: 'boolean' } } }).values;
const schemas: [string, object][] = [['config', configSchema()], ...outputSchemas()];
const files = new Map([
  ...readdirSync(SCHEMAS).map((file) => [file, undefined] as const),
  ...schemas.map(([name, schema]) => [`${name}.json`, `${JSON.stringify(schema, null, 2)}\n`] as const),
]);
updateFiles('schemas', files, check);
