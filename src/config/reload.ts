import type { Logger } from 'pino';
import { causeOf } from '../base/errors.ts';
import { sleep } from '../base/waiting.ts';
import type { Config, ConfigSchema } from './config.ts';
import { loadConfig, parseConfig, readConfigText } from './load.ts';

const CONFIRM_MS = 100;

/** The configuration in force. It has to be polled: a ConfigMap volume changes by a symlink swap, which a file watch misses. */
export class ReloadingConfig {
  /** False while the file holds an edit that was refused. */
  valid = true;

  #seen: string | undefined;

  private constructor(
    private readonly schema: ConfigSchema,
    private readonly file: string | undefined,
    public current: Config,
    text?: string,
  ) {
    this.#seen = text;
  }

  /** Throws an InputError: at the start there is no earlier configuration to keep. */
  static async load(schema: ConfigSchema, file: string | undefined): Promise<ReloadingConfig> {
    if (file === undefined) return new ReloadingConfig(schema, file, await loadConfig(schema, file));
    const text = await readConfigText(file);
    return new ReloadingConfig(schema, file, parseConfig(schema, text, file), text);
  }

  /** Resolves with whether a new configuration is in force. */
  async reload(log: Logger): Promise<boolean> {
    const { file } = this;
    if (file === undefined) return false;
    let text: string | undefined;
    try {
      text = await readConfigText(file);
      if (text === this.#seen) return false;
      // An editor empties the file before it writes, and an empty file means "enforce everything".
      await sleep(CONFIRM_MS);
      if (text !== (await readConfigText(file))) return false;
      this.current = parseConfig(this.schema, text, file);
      this.valid = true;
      this.#seen = text;
      log.info({ file, mode: this.current.mode }, 'configuration reloaded');
      return true;
    } catch (error) {
      if (this.valid || text !== this.#seen) {
        log.error({ file, cause: causeOf(error) }, 'configuration refused; keeping the previous one');
      }
      this.valid = false;
      this.#seen = text;
      return false;
    }
  }
}
