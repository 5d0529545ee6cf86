// The API server's extraArgs in kubeadm's ClusterConfiguration: a map up to v1beta3, and a list from v1beta4.
import type { V1ConfigMap } from '@kubernetes/client-node';
import { type Document, isCollection, isMap, isSeq, parseDocument } from 'yaml';
import { InputError } from '../../../base/errors.ts';
import type { KubeClient } from '../../../kube/api/client.ts';
import { ignoring } from '../../../kube/api/errors.ts';
import { pathTo } from '../../../kube/api/paths.ts';

const PATH = pathTo('ConfigMap', 'kube-system', 'kubeadm-config');
const EXTRA_ARGS = ['apiServer', 'extraArgs'];

export class KubeadmConfig {
  readonly #document: Document;

  constructor(
    source: string,
    private readonly resourceVersion?: string,
  ) {
    // Go reads it as YAML 1.1, where more words need quotes.
    this.#document = parseDocument(source, { version: '1.1' });
    if (this.#document.errors.length > 0 || !isMap(this.#document.contents)) {
      throw new InputError('the ClusterConfiguration in kube-system/kubeadm-config is not valid YAML');
    }
  }

  static async read(client: KubeClient): Promise<KubeadmConfig> {
    const found = await client.get<V1ConfigMap>(PATH).catch(ignoring(404));
    const source = found?.data?.ClusterConfiguration;
    if (source === undefined) throw new InputError('this is no kubeadm cluster: it has no kube-system/kubeadm-config');
    return new KubeadmConfig(source, found?.metadata?.resourceVersion);
  }

  flag(name: string): string | undefined {
    const path = this.#pathOf(name);
    const value = path && this.#document.getIn(path);
    return typeof value === 'string' ? value : undefined;
  }

  setFlag(name: string, value: string): void {
    const document = this.#document;
    const path = this.#pathOf(name);
    if (path) return document.setIn(path, value);
    if (!isMap(document.get('apiServer')) || this.#isEmpty(['apiServer'])) {
      document.set('apiServer', document.createNode({}));
    }
    if (this.#isEmpty(EXTRA_ARGS)) {
      const isList = !/v1beta[123]$/.test(String(document.get('apiVersion')));
      document.setIn(EXTRA_ARGS, document.createNode(isList ? [] : {}));
    }
    if (isSeq(document.getIn(EXTRA_ARGS))) document.addIn(EXTRA_ARGS, document.createNode({ name, value }));
    else document.setIn([...EXTRA_ARGS, name], value);
  }

  toString(): string {
    return this.#document.toString({ indentSeq: false, lineWidth: 0 });
  }

  /** Fails if someone has changed it since it was read. */
  async write(client: KubeClient): Promise<void> {
    const { resourceVersion } = this;
    await client.patch(PATH, 'merge', {
      metadata: { resourceVersion },
      data: { ClusterConfiguration: this.toString() },
    });
  }

  /** Of the flag's value, if it has one. Of several, the last counts. */
  #pathOf(name: string): (string | number)[] | undefined {
    const args = this.#document.getIn(EXTRA_ARGS);
    if (isMap(args)) return args.has(name) ? [...EXTRA_ARGS, name] : undefined;
    const index = isSeq(args) ? args.items.findLastIndex((item) => isMap(item) && item.get('name') === name) : -1;
    return index < 0 ? undefined : [...EXTRA_ARGS, index, 'value'];
  }

  /** kubeadm writes `apiServer: {}`, to which anything would be added on the same line. */
  #isEmpty(path: string[]): boolean {
    const node = this.#document.getIn(path);
    return !isCollection(node) || node.items.length === 0;
  }
}
