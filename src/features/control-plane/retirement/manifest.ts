import { existsSync } from 'node:fs';
import { readFile, rename, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { flagIn, withFlag } from './flags.ts';
import { replaceFile } from './host-files.ts';

export const ETCD_SERVERS = 'etcd-servers';

/** The API server's static pod, on the host whose /etc/kubernetes is at `root`. */
export class ApiServerManifest {
  readonly path: string;
  readonly #aside: string;
  readonly #previous: string;

  constructor(private readonly root: string) {
    this.path = join(root, 'manifests', 'kube-apiserver.yaml');
    // Outside the folder: the kubelet runs every file in it, whatever its name.
    this.#aside = join(root, 'kube-apiserver.yaml.retired');
    this.#previous = join(root, 'kube-apiserver.yaml.previous');
  }

  /** Throws if it is in neither place. */
  isAside(): boolean {
    if (existsSync(this.path)) return false;
    if (!existsSync(this.#aside)) throw new Error(`there is no ${this.path}`);
    return true;
  }

  moveAside(): Promise<void> {
    return rename(this.path, this.#aside);
  }

  /** One that someone has written since is kept. */
  async putBack(): Promise<void> {
    if (this.isAside()) await rename(this.#aside, this.path);
  }

  async flag(name: string): Promise<string | undefined> {
    return flagIn(await readFile(this.#current(), 'utf8'), name);
  }

  /** Unless it is aside, the kubelet then restarts the API server. */
  async setFlag(name: string, value: string): Promise<void> {
    const file = this.#current();
    await this.#write(file, withFlag(await readFile(file, 'utf8'), name, value), file);
  }

  /** Gives the manifest that is aside these flags, and keeps a copy without them until the trial has ended. */
  async beginTrial(flags: Readonly<Record<string, string>>): Promise<void> {
    const source = await readFile(this.#aside, 'utf8');
    let edited = source;
    for (const [name, value] of Object.entries(flags)) edited = withFlag(edited, name, value);
    if (edited === source) return;
    await this.#write(this.#previous, source, this.#aside);
    await this.#write(this.#aside, edited, this.#aside);
  }

  isOnTrial(): boolean {
    return existsSync(this.#previous);
  }

  endTrial({ passed }: { passed: boolean }): Promise<void> {
    return passed ? rm(this.#previous) : rename(this.#previous, this.path);
  }

  #current(): string {
    return this.isAside() ? this.#aside : this.path;
  }

  async #write(file: string, content: string, withModeOf: string): Promise<void> {
    await replaceFile(this.root, file, content, (await stat(withModeOf)).mode);
  }
}
