import { InputError } from '../base/errors.ts';
import { didYouMean } from '../base/suggest.ts';
import { apiKindOf, isNamespaced, type Kind, KIND_NAMES, KINDS, resourceOf } from './kinds.ts';
import { nameOf } from './objects/fields.ts';

/** An object named on the command line. A cluster-scoped one's namespace is `''`. */
export interface Target {
  kind: Kind;
  namespace: string;
  name: string;
}

const SHORT_NAMES: Partial<Record<Kind, string>> = {
  Pod: 'po',
  Node: 'no',
  Machine: 'ma',
  Cluster: 'cl',
  KubeadmControlPlane: 'kcp',
  ConfigMap: 'cm',
  DaemonSet: 'ds',
  Deployment: 'deploy',
  Namespace: 'ns',
  Service: 'svc',
  Endpoints: 'ep',
  CustomResourceDefinition: 'crd',
};

/** Which of `kinds` kubectl would take this word for. */
export function kindNamed(word: string, kinds: readonly Kind[]): Kind | undefined {
  return kinds.find((kind) => {
    const singular = apiKindOf(kind).toLowerCase();
    const { plural, group } = KINDS[kind];
    return [singular, plural, SHORT_NAMES[kind], resourceOf(kind), `${singular}.${group}`].includes(word.toLowerCase());
  });
}

/** `KIND/NAME`, `KIND/NAMESPACE/NAME` or `KIND NAME`, taken apart. */
export function splitTarget(
  args: string[],
  namespaceFlag?: string,
): { word: string; namespace?: string; name: string } {
  const typed = args.join('/');
  const [word = '', ...path] = typed.split('/');
  const [name, namespace] = path.toReversed();
  if (!word || !name || path.length > 2 || path.some((part) => /^\.{0,2}$/.test(part))) {
    throw new InputError(`"${typed}" is not a target. Write KIND/NAME or KIND/NAMESPACE/NAME, such as node/cp-2`);
  }
  if (namespace !== undefined && namespaceFlag !== undefined && namespace !== namespaceFlag) {
    throw new InputError(`${typed} is in namespace ${namespace}, but --namespace says ${namespaceFlag}`);
  }
  return { word, namespace, name };
}

/** The namespace stays undefined where it is needed and not given. */
export function parseTarget(
  args: string[],
  kinds: readonly Kind[],
  namespaceFlag?: string,
): Omit<Target, 'namespace'> & { namespace?: string } {
  const { word, namespace, name } = splitTarget(args, namespaceFlag);
  const kind = kindNamed(word, kinds);
  if (!kind) {
    const words = [...new Set(kinds.map((one) => apiKindOf(one).toLowerCase()))];
    throw new InputError(`the kind "${word}" is not one of ${words.join(', ')}.${didYouMean(word, words)}`);
  }
  if (isNamespaced(kind)) return { kind, namespace: namespace ?? namespaceFlag, name };
  if (namespace !== undefined) throw new InputError(`a ${kind} has no namespace. Write ${word}/${name}`);
  return { kind, namespace: '', name };
}

/** `no/cp-2` as `node/cp-2`. Anything else stays as it is. */
export function withKindSpelledOut(typed: string): string {
  const [word = '', ...path] = typed.split('/');
  const kind = kindNamed(word, KIND_NAMES);
  return kind ? [apiKindOf(kind).toLowerCase(), ...path].join('/') : typed;
}

export function targetName({ kind, namespace, name }: Target): string {
  return nameOf({ kind: apiKindOf(kind), metadata: { namespace, name } });
}

/** ` Did you mean pod/web/api-1?`, from names written `NAME` or `NAMESPACE/NAME`. */
export function nearestTarget({ kind, namespace, name }: Target, others: string[]): string {
  return didYouMean(namespace ? `${namespace}/${name}` : name, others, `${apiKindOf(kind).toLowerCase()}/`);
}
