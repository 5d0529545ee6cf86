import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { CORE_SCHEMA, load, YAMLException } from 'js-yaml';
import { decodeText } from '../base/encoding.ts';
import { causeOf, InputError } from '../base/errors.ts';
import { parse } from '../base/parse.ts';
import type { Config, ConfigSchema } from './config.ts';

/** As much as the ConfigMap that holds it in a cluster can. */
const MOST_CONFIG_BYTES = 2 ** 20;

export function parseConfig(schema: ConfigSchema, text: string, file: string): Config {
  try {
    return parse(schema, load(text, { schema: CORE_SCHEMA }), file);
  } catch (error) {
    if (!(error instanceof YAMLException)) throw error;
    // A stream of several documents is refused without a position.
    const line = (error.mark as YAMLException['mark'] | undefined)?.line;
    throw new InputError(`${file}${line === undefined ? '' : `:${line + 1}`}: ${error.reason}`);
  }
}

export async function readConfigText(file: string): Promise<string> {
  try {
    // `end` is inclusive, so one byte too many is read.
    const bytes = await buffer(createReadStream(file, { end: MOST_CONFIG_BYTES }));
    if (bytes.length > MOST_CONFIG_BYTES) throw new Error('it is over the size limit of 1 MiB');
    return decodeText(bytes);
  } catch (error) {
    throw new InputError(`cannot read the configuration ${file}: ${causeOf(error)}`);
  }
}

/** The configuration in `file`, or the defaults. */
export async function loadConfig(schema: ConfigSchema, file: string | undefined): Promise<Config> {
  return file === undefined ? parse(schema, {}, 'the defaults') : parseConfig(schema, await readConfigText(file), file);
}
