import { existsSync } from 'node:fs';
import { rename } from 'node:fs/promises';
import { join } from 'node:path';

/** The API server's static pod, on the host whose /etc/kubernetes is at `root`. */
export class ApiServerManifest {
  readonly path: string;
  readonly #aside: string;

  constructor(root: string) {
    this.path = join(root, 'manifests', 'kube-apiserver.yaml');
    // Outside the folder: the kubelet runs every file in it, whatever its name.
    this.#aside = join(root, 'kube-apiserver.yaml.retired');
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
}
