import { readFileSync } from 'node:fs';
import Ajv from 'ajv';
import { expect } from 'vitest';

const ajv = new Ajv({ strict: false, validateFormats: false });

/** The shipped schemas allow the fields of a later release. This release must print none that they do not name. */
function closed(_key, value) {
  if (value?.allOf) {
    const properties = Object.assign({}, ...value.allOf.map((part) => part.properties));
    const required = [...new Set(value.allOf.flatMap((part) => part.required ?? []))];
    return { type: 'object', properties, required, additionalProperties: false };
  }
  return value?.type === 'object' && value.properties ? { additionalProperties: false, ...value } : value;
}

/** Why the value does not fit schemas/NAME.json. Empty if it does. */
export function schemaErrors(name, value) {
  if (!ajv.getSchema(name)) {
    ajv.addSchema(
      JSON.parse(readFileSync(new URL(`../../schemas/${name}.json`, import.meta.url), 'utf8'), closed),
      name,
    );
  }
  return ajv.validate(name, value) ? [] : ajv.errors;
}

/** Returns the value. */
export function expectSchema(name, value) {
  expect(schemaErrors(name, value), `schemas/${name}.json: ${JSON.stringify(value)}`).toEqual([]);
  return value;
}
